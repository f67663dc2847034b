"""The journal of a run: each answer of the model's that called tools, and what came of each call.

A call's intent is stored before it runs and its result after. The prompt is written from the
journal, so a run goes on from it after a kill, whatever has become of its checkpoints.
"""

import json
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, bindparam, func, select

from ...config.limits import storable
from ...models.chat import Wire
from ..details import ToolCallDetail, ToolResultDetail
from ..items import SELECT_ITEMS, Item, any_untrusted, load_items
from ..schema import items, sources
from ..storing import Draft, store
from . import ledger
from .indirect import real_call, with_arguments
from .run import Run
from .tables import calls

State = Literal["planned", "started", "done", "failed", "refused", "in_doubt"]
Ending = Literal["done", "blocked", "wait"]

_ROUNDS = (
    SELECT_ITEMS.join(sources, sources.c.item_id == items.c.id)
    .where(sources.c.source_id == bindparam("run"), items.c.kind == "tool_call")
    .order_by(items.c.id)
)
_CALLS = select(calls).where(calls.c.run_id == bindparam("run")).order_by(calls.c.number)


@dataclass(frozen=True)
class Call:
    run_id: int
    number: int
    id: str
    """The model's own name for it."""
    tool: str
    arguments: str
    state: State
    risk: str | None
    outcome: Item | None
    ending: Ending | None

    @property
    def result(self) -> str | None:
        return self.outcome and (self.outcome.text or "[erased]")

    @property
    def effects(self) -> ToolResultDetail:
        """What the call left for the turn, such as files to send."""
        return ToolResultDetail.of(self.outcome.detail if self.outcome else None)


@dataclass(frozen=True)
class Round:
    id: int
    message: Wire | None
    """The model's answer, or None if it has been erased."""
    calls: list[Call]
    tainted: bool = True
    """Whether the model may have had untrusted text in view when it wrote this."""

    @property
    def is_open(self) -> bool:
        return bool(self.message) and any(call.outcome is None for call in self.calls)


def read(db: Connection, run_id: int) -> list[Round]:
    answers = [Item(*row) for row in db.execute(_ROUNDS, {"run": run_id})]
    if not answers:
        return []
    rounds: dict[int, Round] = {}
    for each in answers:
        message = next(iter(ToolCallDetail.of(each.detail).rounds), None)
        rounds[each.id] = Round(each.id, message, [], not each.is_trusted)
    rows = db.execute(_CALLS, {"run": run_id}).all()
    results = load_items(db, [row.result_id for row in rows if row.result_id])
    for row in rows:
        of = rounds[row.round_id]
        made = of.message["tool_calls"][row.place] if of.message else {}
        asked = made.get("function", {"name": "[erased]", "arguments": "{}"})
        named = (run_id, row.number, made.get("id", ""), *real_call(asked))
        of.calls.append(Call(*named, row.state, row.risk, results.get(row.result_id), row.ending))
    return list(rounds.values())


def mishaps(db: Connection, run_id: int) -> dict[str, State]:
    """The state of each call that did not end well, by the id of its result."""
    rows = db.execute(_CALLS, {"run": run_id})
    return {str(row.result_id): row.state for row in rows if row.result_id and row.state != "done"}


def calls_of(rounds: list[Round]) -> list[Call]:
    return [call for each in rounds for call in each.calls]


def any_tainted(rounds: list[Round]) -> bool:
    """Whether any of the model's answers, or any result, is untrusted."""
    results = (call.outcome for call in calls_of(rounds) if call.outcome)
    return any(each.tainted for each in rounds) or any_untrusted(results)


def add_round(db: Connection, run: Run, message: Wire, *, tainted: bool) -> int:
    made = message.get("tool_calls", [])
    for call in made:  # One spelling, so that erasure finds its words and a repeat is told.
        arguments = json.loads(real_call(call["function"])[1])
        spelt = with_arguments(call["function"], json.dumps(arguments, ensure_ascii=False))
        call["function"] = {**spelt, "arguments": storable(spelt["arguments"])}
    before = db.execute(select(func.count()).where(calls.c.run_id == run.id)).scalar_one()
    for place, call in enumerate(made):  # Servers refuse two results under one id.
        if any(call["id"] == other["id"] for other in made[:place]):
            call["id"] += f"_{place}"
    text = message["content"] or " ".join(real_call(call["function"])[0] for call in made)
    detail = ToolCallDetail(rounds=[message])
    draft = Draft(
        "tool_call", text, "agent", thread_id=run.thread_id, detail=detail, tainted=tainted
    )
    draft.audience, draft.derived_from = run.audience, [run.id]
    (round_id,) = store(db, [draft])
    for place in range(len(made)):
        row = {"run_id": run.id, "number": before + place, "round_id": round_id, "place": place}
        db.execute(calls.insert(), {**row, "state": "planned"})
    return round_id


def start(db: Connection, call: Call, risk: str) -> None:
    _update(db, call, state="started", risk=risk)


def finish(db: Connection, call: Call, state: State, result: Draft, ending: Ending | None) -> None:
    _update(db, call, state=state, result_id=store(db, [result])[0], ending=ending)
    ledger.update(db, call.run_id, restarts=0)


def _update(db: Connection, call: Call, **values: object) -> None:
    this = (calls.c.run_id == call.run_id, calls.c.number == call.number)
    db.execute(calls.update().where(*this).values(**values))
