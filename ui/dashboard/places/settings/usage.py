"""Money, tokens and cache hits by day and purpose, and today's budget."""

from collections import Counter
from dataclasses import astuple
from datetime import datetime, timedelta

from .....agent import Agent
from .....agent.messaging.presenters import budget_shares, total_cost
from .....config.wording import dollars
from ...forms import CurrentAgent, FormResult
from ...markup import Markup, action, card, empty, join, link, plain, render, table
from ...page import ViewRouter

router = ViewRouter()

_SPANS = {7: "Week", 30: "Month", 90: "Quarter", 365: "Year"}


@router.view("settings/usage", "Usage", order=80)
def usage(agent: CurrentAgent, days: int = 30) -> Markup:
    days = days if days in _SPANS else 30
    spans = join(
        link(title, "settings/usage", style="et-button" + (" chosen" if n == days else ""), days=n)
        for n, title in _SPANS.items()
    )
    chips = Markup('<div class="et-chips">{}</div>').format(spans)
    return join([_budget(agent), chips, _spending(agent, days)])


@router.post("/usage/allow-more")
def allow_more(agent: CurrentAgent) -> FormResult:
    agent.background.allow_more()
    return FormResult()


def _spending(agent: Agent, span: int) -> Markup:
    memory = agent.memory
    if not (rows := memory.usage.by_day(span)):
        return empty("No model has been called in this time.")
    today = datetime.now(memory.zone).date()
    days = {str(today - timedelta(back)): Counter() for back in reversed(range(span))}
    for row in rows:
        spent = days.setdefault(row.day, Counter())
        spent[row.purpose] += row.input_tokens + row.output_tokens
    given = sum(row.input_tokens for row in rows)
    figures = {
        "cost": total_cost(rows),
        "cost today": total_cost([row for row in rows if row.day == str(today)]),
        "model calls": f"{sum(row.calls for row in rows):,}",
        "tokens in": f"{given:,}",
        "of them from the cache": _share(sum(row.cached_tokens for row in rows), given),
        "tokens out": f"{sum(row.output_tokens for row in rows):,}",
    }
    return render(
        "usage",
        figures=figures,
        days=days,
        highest=max(spent.total() for spent in days.values()) or 1,
        purposes=sorted({row.purpose for row in rows}, key=lambda name: (name != "chat", name)),
        rows=[
            (*astuple(row)[:-1], _share(row.cached_tokens, row.input_tokens), dollars(row.cost))
            for row in sorted(rows, key=lambda row: row.day, reverse=True)
        ],
    )


def _budget(agent: Agent) -> Markup:
    today = agent.background.budget()
    shares = zip(today.shares.values(), budget_shares(today), strict=True)
    rows = [
        (title.capitalize(), tokens, cost)
        for spent, (title, tokens, cost) in shares
        if spent.tokens or spent.images
    ]
    body = []
    if today.reached:
        body.append(plain(f"{today.reached} Work that meets it waits until midnight."))
    if rows:
        body.append(table(("Work", "Tokens", "Known cost"), rows))
    more = action("Allow more today", "usage/allow-more", style="primary" if today.reached else "")
    return card("Today's budget for unattended work", join(body), meta=str(today), buttons=[more])


def _share(part: int, whole: int) -> str:
    return f"{part / (whole or 1):.0%}"
