"""How the daily budget is shared out, so that no kind of work can starve the others."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from ...config.settings import Settings
from ...config.wording import dollars
from ..database import Record
from ..runs import ledger
from ..runs.run import WORK, Run

Share = Literal["talk", "upkeep", "backlog", "jobs", "tasks"]

CHAT = "chat"
IMAGES = "images"
CLIENT_TOOLS = "client_tools"
ATTENDED = (CHAT, "vision", CLIENT_TOOLS)
"""The owner waits for these, so the budget never holds them up."""
SHARES: tuple[Share, ...] = get_args(Share)
TITLES: dict[Share, str] = {
    "talk": "learning from recent talk",
    "upkeep": "other memory work",
    "backlog": "mining the backlog",
    "jobs": "scheduled jobs",
    "tasks": "tasks, subagents and images",
}

_PURPOSES: dict[Share, tuple[str, ...]] = {
    "talk": (*ATTENDED, "extract", "commitments", "observe", "reflect", "consolidate"),
    "upkeep": ("judge", "portraits", "slice", "episode", "propose_skill", "think", "client"),
    "backlog": ("backlog",),
    "jobs": ("job",),
}
_MEMORY: tuple[Share, ...] = ("talk", "upkeep", "backlog")
_KEPT_FOR_TALK = 0.1
_ONE_KIND = 1 / 3


@dataclass(frozen=True)
class Limit:
    """The most that some shares may spend together in a day."""

    name: str
    shares: Collection[Share]
    tokens: float
    dollars: float = float("inf")
    only_paces: bool = False
    """Whether reaching it is the ordinary end of a day's portion, and no news for the owner."""

    def reached(self, *, in_dollars: bool) -> str:
        amount = dollars(self.dollars) if in_dollars else f"{self.tokens:,.0f} tokens"
        return f"{self.name} ({amount}) is used up for today."


def purpose_of(record: Record, run: Run) -> str:
    """What a run's requests count as. Whatever a job starts is part of that job."""
    first = run
    if run.parent_id:
        with record.read() as db:
            first = ledger.lineage(db, run)[-1]
    if first.terms.driver != "owner":
        return "job" if first.terms.driver == "job" else "group"
    if run.terms.topology == WORK:
        return "task"
    return "subagent" if run.parent_id else CHAT


def share_of(purpose: str) -> Share:
    """The share that a purpose counts against. One that nobody has listed counts with tasks."""
    for share, purposes in _PURPOSES.items():
        if purpose in purposes:
            return share
    return "tasks"


def whole_budget(settings: Settings, multiple: int) -> Limit:
    """The day's limit. `multiple` is 1, and one more each time that the owner allows more."""
    budget, for_memory = settings.budget, settings.memory.background_tokens_per_day
    tokens = budget.tokens_per_day
    if for_memory and "tokens_per_day" not in budget.model_fields_set:
        tokens = max(tokens, 2 * for_memory)  # Raising that setting alone must speed mining up.
    return Limit("The daily budget", SHARES, tokens * multiple, budget.dollars_per_day * multiple)


def limits_on(share: Share, settings: Settings, multiple: int) -> Iterator[Limit]:
    whole, for_memory = whole_budget(settings, multiple), settings.memory.background_tokens_per_day
    is_capped_apart = for_memory is not None and share in _MEMORY
    if share == "talk":
        yield whole
    else:
        rest = 1 - _KEPT_FOR_TALK
        name = "The daily budget, less what is kept for recent talk"
        yield Limit(name, SHARES, whole.tokens * rest, whole.dollars * rest)
    if share in ("upkeep", "backlog", "jobs"):
        tokens = whole.tokens if is_capped_apart else whole.tokens * _ONE_KIND
        name = f"The daily budget's share for {TITLES[share]}"
        yield Limit(name, [share], tokens, whole.dollars * _ONE_KIND, only_paces=share != "jobs")
    if for_memory is not None and share in _MEMORY:
        name = "memory.background_tokens_per_day"
        if share != "talk":
            tokens = for_memory * multiple * (1 - _ONE_KIND)
            part = f"The share of {name} for old texts"
            yield Limit(part, ["upkeep", "backlog"], tokens, only_paces=True)
        yield Limit(name, _MEMORY, for_memory * multiple)
