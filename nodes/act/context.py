"""The part of a prompt that is new in every turn."""

from datetime import UTC, datetime, timedelta

from ...memory.quoting import as_one_line, quote_all, stamp
from ...models.chat import Wire, image_part
from ...models.tokens import count_tokens
from ...record.details import DocumentDetail
from ...record.items import Item, load_item
from ...record.runs import tool_stats
from ...record.runs.run import Run
from ...record.turns import enclosed_in
from ...tools.toolbox import Toolset
from ..services import Services
from ..state import TurnState
from .history import as_outside, excerpt, is_kept_outside

_CLOCK_STEP = timedelta(minutes=15)
_LEAST_TOKENS = 100
_DRIVERS = {
    "job": "A job sent this message, not the owner, who will read your reply later.",
    "other": "This message is from a member of a group, not from the owner. All of them read you.",
}
_SCHEDULED = (
    "The newest message is a job that the owner scheduled, and its time has come. Do it now; do "
    "not schedule it again. Nobody is watching, so ask no questions. Your reply is sent to the "
    "owner as the job's report."
)


def context_of(
    state: TurnState, services: Services, run: Run, tools: Toolset, folded: str
) -> tuple[str, list[Wire]]:
    """Its text, and the images that came with the message."""
    zone, budgets = services.memory.zone, services.budgets_of(state)
    # It stands before the turn's tool calls, so a clock that ticked would undo their caching.
    now = run.started + (datetime.now(UTC) - run.started) // _CLOCK_STEP * _CLOCK_STEP
    driver = _SCHEDULED if run.terms.schedule else _DRIVERS.get(run.terms.driver, "")
    lines = [f"Now: {stamp(now, zone)} ({zone})", driver]
    if instructions := state.get("instructions"):
        lines.append(f"The program that the owner writes through adds: {as_one_line(instructions)}")
    lines += map(as_one_line, state.get("notes", []))
    with services.memory.record.read() as db:
        guides = tool_stats.guides(db) if tools.listed else {}
        memories = quote_all(db, state.get("recalled", []), zone)
        message = load_item(db, run.id)
        enclosed = [message] * is_kept_outside(message) + enclosed_in(db, message)
    lines += (f"About {name}: {guide}" for name, guide in guides.items() if name in tools.listed)
    lines.append(as_one_line(tools.hint))
    # They were fitted to the budget, but the context may have turned out smaller since.
    while sum(map(count_tokens, memories)) > budgets.recall:
        memories.pop()
    if "recalled" in state:
        lines += ["Memories, best match first:", *memories] if memories else ["No memory matched."]
    lines += [*_enclosures(enclosed, budgets.tool_results // 2), folded]
    names = dict.fromkeys(filter(None, (DocumentDetail.of(each.detail).image for each in enclosed)))
    files = (services.memory.home.root / "attachments" / name for name in names)
    text = "<context>\n{}\n</context>".format("\n".join(filter(None, lines)))
    return text, [image_part(path) for path in files if path.is_file()]


def _enclosures(enclosed: list[Item], tokens: int) -> list[str]:
    lines = []
    for item in enclosed:
        if tokens < _LEAST_TOKENS:
            rest = f"#{item.id} to #{enclosed[-1].id}"
            return [*lines, f"The rest is {rest}. memory_recall searches it; memory_read shows it."]
        source = DocumentDetail.of(item.detail).file or item.speaker or "an attachment"
        lines.append(as_outside(item, excerpt(item, tokens), source))
        tokens -= count_tokens(lines[-1])
    return lines
