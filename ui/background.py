"""The cards that say how far memory has got, and what is left of the daily budget."""

from ..agent import Agent
from ..config.wording import counted, dollars
from ..memory.batches.status import SetAside
from ..record.spending.shares import TITLES
from .markup import Markup, button, card, join, plain, table

_LISTED = 50


def memory_cards(agent: Agent) -> Markup:
    """Nothing while all is well."""
    status, cards = agent.background.status(), []
    if status.is_behind:
        lines = [status.what_waits, *map(str, status.delays)]
        stuck = any(not delay.waits_for_budget for delay in status.delays)
        again = [button("Try now", "resume")] if stuck else []
        cards.append(card("Memory is behind", plain("\n".join(filter(None, lines))), buttons=again))
    if status.set_aside:
        rows = map(_row, status.set_aside[:_LISTED])
        count = len({each.id for each in status.set_aside})
        cards.append(
            card(
                f"{counted(count, 'text')} set aside",
                table(("Text", "Left out of", "Why", ""), rows),
                meta="They are kept, and search finds them. Work on the rest has gone on.",
                buttons=[button("Try all again", "retry", id="")],
            )
        )
    return join(cards)


def budget_card(agent: Agent) -> Markup:
    today = agent.background.budget()
    rows = [
        (TITLES[share].capitalize(), f"{spent.tokens:,}", dollars(spent.dollars))
        for share, spent in today.shares.items()
        if spent.tokens or spent.images
    ]
    body = (
        [plain(f"{today.reached} Work that meets it waits until midnight.")]
        if today.reached
        else []
    )
    body += [table(("Work", "Tokens", "Known cost"), rows)] if rows else []
    more = button("Allow more today", "more", style="primary" if today.reached else "")
    return card("Today's budget for unattended work", join(body), meta=str(today), buttons=[more])


def _row(text: SetAside) -> tuple[object, ...]:
    place = f" in {text.thread}" if text.thread else ""
    again = button("Try again", "retry", id=text.id)
    return f"#{text.id}{place}: {text.excerpt}", text.work, text.reason, again
