"""Has a model judge what messages do to commitments, and keeps what their sources bear out.

There are two readings. The first sees trusted text alone, and only it can touch what the owner
promised or is owed. The second reads the agent's untrusted replies, for its own promises only.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import Connection

from ...config.errors import InvalidOutput
from ...memory.background_model import Ask, numbered, task_request
from ...memory.batches import samples
from ...memory.batches.skipping import fit_to_show
from ...memory.facts import refusals
from ...memory.facts.claims import is_quoted
from ...memory.memory import Memory
from ...memory.quoting import as_one_line, author, stamp
from ...memory.search.scope import Scope
from ...models.structured import read_list
from ...models.tokens import head_within, tail_within
from ...record.details import MessageDetail
from ...record.items import Item, are_unchanged, load_item, load_items
from ...record.jobs import NotNow
from ...record.runs import journal
from ...record.turns import enclosed_in
from . import store
from .lines import full_line, trusted_line
from .store import Commitment, CommitmentChange, State, Who
from .tables import COMMITMENT

MESSAGE_TOKENS = 3_000
"""How much of one message is read."""

_PROMPT = Path(__file__).with_name("judge.md").read_text(encoding="utf-8")
_CONTEXT_TOKENS = 120
_QUERY_CHARS = 400
_OPEN_SHOWN = 20
_ALIKE = 3
_LATER = 3
_NOT_BORNE_OUT = "The message that it cites does not say so, or cannot change this commitment."


class _ClaimedChange(BaseModel):
    """What the model says that one message does."""

    source: int
    evidence: str
    state: State
    due: str | None = None


class _Claimed(BaseModel, coerce_numbers_to_str=True):
    """One commitment in the model's answer."""

    known: str = ""
    who: Who | None = None
    what: str = ""
    changes: list[_ClaimedChange]


@dataclass(frozen=True)
class _Reading:
    """What one request shows."""

    messages: list[Item]
    """Those to judge."""
    lines: list[Item]
    """The same with their context, in the order in which they were said."""
    known: list[Commitment]
    task: str
    tainted: bool


async def judge(
    memory: Memory, ask: Ask, messages: Sequence[Item], *, alone: bool = False
) -> list[int]:
    """Store what the messages do to commitments. Returns the ids of those that they bear on."""
    touched: list[int] = []
    for tainted in (False, True):
        if reading := await asyncio.to_thread(_prepare, memory, messages, tainted, alone):
            claims = await _ask(ask, reading.task)
            touched += await asyncio.to_thread(_apply, memory, reading, claims)
    return touched


async def try_samples(memory: Memory, ask: Ask) -> None:
    """Raises ModelError unless the model can judge harmless talk."""
    await _ask(ask, _task(memory, [], samples.MESSAGES, samples.MESSAGES))


def met_outside_text(db: Connection, run_id: int) -> bool:
    """Whether a page, a file or someone else's words came into this very turn."""
    message, calls = load_item(db, run_id), journal.calls_of(journal.read(db, run_id))
    fetched = any(call.effects.raw for call in calls)
    return fetched or not message.is_trusted or bool(enclosed_in(db, message))


async def _ask(ask: Ask, task: str) -> list[_Claimed]:
    answer = await ask(task_request(_PROMPT, task))
    return [each for each in read_list(answer, "commitments", _Claimed) if each]


def _may_speak(db: Connection, message: Item) -> bool:
    """Whether it is the owner's, or a reply that no outside text of its turn can have dictated."""
    if message.kind != "message" or message.replaced or not message.text:
        return False
    if message.role != "assistant":
        return message.origin == "owner" and message.is_trusted
    if run_id := MessageDetail.of(message.detail).run:
        return not met_outside_text(db, run_id)
    return message.is_trusted or bool(message.parent_id and _is_owners(db, message.parent_id))


def _is_owners(db: Connection, item_id: int) -> bool:
    return load_item(db, item_id).origin == "owner"


def _prepare(
    memory: Memory, flagged: Sequence[Item], tainted: bool, alone: bool
) -> _Reading | None:
    with memory.record.read() as db:
        messages = [m for m in flagged if m.is_trusted != tainted and _may_speak(db, m)]
    if not messages:
        return None
    alike, later = ([], []) if alone else _search_around(memory, messages)
    with memory.record.read() as db:

        def fit(ids: Sequence[int]) -> list[Item]:
            found = fit_to_show(db, load_items(db, ids).values())
            return [m for m in found if (tainted or m.is_trusted) and _may_speak(db, m)]

        before = [] if alone else fit([m.parent_id for m in messages if m.parent_id])
        shown = {each.id: each for each in (*before, *fit(later), *messages)}
        lines = sorted(shown.values(), key=lambda each: (each.time, each.id))
        ids = [*alike, *(key for m in messages for key in store.stated_by(db, m.id))]
        ids += (int(each.id) for each in store.listed(db, ["open"], memory.zone, _OPEN_SHOWN))
        known = [] if alone else store.load(db, ids, memory.zone)
        if tainted:
            known = [each for each in known if each.who == "agent"]
        written = [full_line(each) if tainted else trusted_line(db, each) for each in known]
    return _Reading(messages, lines, known, _task(memory, written, lines, messages), tainted)


def _search_around(memory: Memory, messages: list[Item]) -> tuple[list[int], list[int]]:
    """The commitments most like the messages, and what the owner said later on their subjects.

    History is mined newest first, so what ended a promise may have been passed over already.
    """
    memory.upkeep.wait()
    alike: list[int] = []
    later: list[int] = []
    for message in messages:
        query, now = (message.text or "")[-_QUERY_CHARS:], datetime.now(UTC)
        hits = memory.search.run(query, now, Scope(kind=COMMITMENT), 0, _ALIKE)
        alike += (int(hit.id) for hit in hits)
        since = Scope(kind="message", since=message.time.timestamp())
        hits = memory.search.run(query, now, since, 0, 4 * _LATER)
        owners = [int(hit.id) for hit in hits if hit.origin == "owner"]
        later += [key for key in owners if key != message.id][:_LATER]
    return alike, later


def _task(memory: Memory, known: list[str], lines: list[Item], judged: list[Item]) -> str:
    shown = []
    for line in lines:
        mark, tokens = ("", MESSAGE_TOKENS) if line in judged else (" (context)", _CONTEXT_TOKENS)
        text = line.text or ""
        # A reply's promises and questions are at its end.
        is_reply = line.role == "assistant"
        text = tail_within(text, tokens) if is_reply else head_within(text, tokens)
        writer = f"{author(line, 'Assistant')}{mark}"
        shown.append(f"[{stamp(line.time, memory.zone)}] {writer}: {as_one_line(text)}")
    listed = "\n".join(known) or "None."
    return f"Known:\n{listed}\n\n<messages>\n{numbered(shown)}\n</messages>"


def _apply(memory: Memory, reading: _Reading, claims: list[_Claimed]) -> list[int]:
    if len(claims) > len(reading.known) + 10 * len(reading.messages):
        raise InvalidOutput("The answer holds more commitments than the messages can.")
    with memory.record.write() as db:
        shown = {each.id: each for each in reading.known}
        wordings = load_items(db, [int(each.wording_id) for each in reading.known]).values()
        if not are_unchanged(db, [*reading.lines, *wordings]):
            raise NotNow("something was erased or retried while it was being read", time.time())
        # Read first, since one message may make several commitments.
        stated = {line.id: store.stated_by(db, line.id) for line in reading.lines}
        touched = []
        for claim in claims:
            known = shown.get(claim.known.removeprefix("#"))
            changes = _borne_out(db, reading, claim, known)
            if known is None and any(True in stated[c.source_id or 0].values() for c in changes):
                continue  # The owner has taken back what was made of this message.
            for change in changes:
                if known and int(known.id) in stated[change.source_id or 0]:
                    continue
                commitment_id = store.add_entry(db, change, known)
                known = next(iter(store.load(db, [commitment_id], memory.zone)), known)
            if known and changes:
                touched.append(int(known.id))
        wording_ids = [int(each.wording_id) for each in store.load(db, touched, memory.zone)]
    memory.upkeep.index_soon(wording_ids)
    return touched


def _borne_out(
    db: Connection, reading: _Reading, claim: _Claimed, known: Commitment | None
) -> list[CommitmentChange]:
    """The claim's changes whose source exists, holds the evidence and has the right to say so."""
    who = known.who if known else claim.who
    if who is None or (reading.tainted and who != "agent"):
        return []
    lines = dict(enumerate(reading.lines, 1))
    sound: list[tuple[Item, _ClaimedChange]] = []
    for change in sorted(claim.changes, key=lambda each: each.source):
        source = lines.get(change.source)
        has_right = source and (who == "agent" or source.origin == "owner")
        if source and has_right and is_quoted(change.evidence, source.text):
            sound.append((source, change))
        else:
            drawn_from = [*reading.lines]
            if known:
                drawn_from.append(load_item(db, int(known.wording_id)))
            text = f"{claim.what or (known and known.what) or 'A commitment'} ({change.state})"
            refusals.keep(db, refusals.Refusal(text, _NOT_BORNE_OUT, drawn_from))
    what = claim.what[: store.WHAT_CHARS].strip()
    if known is None and not (what and any(source in reading.messages for source, _ in sound)):
        return []
    # The first reading was not shown an untrusted wording, so it cannot better it.
    if known and (what == known.what or not (known.trusted or reading.tainted)):
        what = ""
    changes = []
    for source, change in sound:
        is_worded = what and (change.state == "open" or not (known or changes))
        wording = store.checked_wording(what) if is_worded else ""
        due = store.read_due(change.due or "")
        changes.append(
            CommitmentChange(
                who, change.state, source.time, wording, due, source.id, reading.tainted
            )
        )
    return changes
