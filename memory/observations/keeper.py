"""The background work that keeps a thread's log ahead of its window."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, Row, func, select

from ...config.errors import InvalidOutput
from ...config.plugins import resolve
from ...config.settings import Settings
from ...models.tiers import Models
from ...record import withdrawal
from ...record.branches import Branch
from ...record.database import Record
from ...record.items import Item, are_unchanged, derived_from, load_items
from ...record.jobs import JobQueue, NotNow
from ...record.schema import items, log_parts, observations, threads
from ...record.usage import UsageLedger
from ..background_model import BackgroundModel, has_background_model
from ..batches.skipping import WITHHELD, to_read_again
from ..budgets import Budgets
from ..window import cost_of
from . import log
from .entries import Entry
from .log import LogPart, Observation
from .writers import (
    OBSERVE_JOB,
    OBSERVERS,
    REFLECT_JOB,
    REFLECTORS,
    Observer,
    observer_reader,
    reflect_on,
)

IMPORTED_TOKENS = 60_000
"""Of an imported thread only the end is observed, or today's talk would wait behind years."""

_PAGE_MESSAGES = 2_000
_IS_IMPORTED = items.c.fingerprint.is_not(None)

REBUILD_JOB = "rebuild"


@dataclass(frozen=True)
class _Chunk:
    after: int
    """The position that it follows."""
    messages: list[Item]
    """Those to observe. None of a stretch that is passed over."""
    last: Item


def next_chunk(
    db: Connection, branch: Branch, after: int, tokens: int, budgets: Budgets
) -> _Chunk | None:
    """About `tokens` of the messages past `after`. None if there are not that many yet."""
    if (skipped := _skipped_through(db, branch, after)) > after:
        return _Chunk(after, [], branch.messages(db, skipped - 1, skipped)[0])
    messages: list[Item] = []
    size = 0
    for start in range(after, branch.length, _PAGE_MESSAGES):
        for message in branch.messages(db, start, start + _PAGE_MESSAGES):
            messages.append(message)
            size += cost_of(message, budgets)
            # A question stays with its answer, unless that would make the stretch too long.
            if size >= tokens and (message.role != "user" or size >= tokens * 2):
                return _Chunk(after, messages, message)
    return None


def _skipped_through(db: Connection, branch: Branch, after: int) -> int:
    ahead = branch.condition(after)
    imported = select(items.c.position, items.c.tokens).where(ahead, _IS_IMPORTED)
    room, too_old = IMPORTED_TOKENS, 0
    with db.execute(imported.order_by(items.c.position.desc())) as newest_first:
        for position, tokens in newest_first:
            if (room := room - tokens) < 0:
                too_old = position
                break
    wanted = (ahead, ~WITHHELD, ~_IS_IMPORTED | (items.c.position > too_old))
    first = db.scalar(select(func.min(items.c.position)).where(*wanted))
    return first - 1 if first else branch.length


class LogKeeper:
    def __init__(
        self, settings: Settings, record: Record, jobs: JobQueue, usage: UsageLedger, models: Models
    ) -> None:
        self._settings, self._record, self._jobs = settings, record, jobs
        self._usage, self._models = usage, models
        permitted = has_background_model(settings)
        observer = resolve(settings.memory.observer, "observers", OBSERVERS)
        reflector = resolve(settings.memory.reflector, "reflectors", REFLECTORS)
        self._observer = observer if permitted else None
        self._reflector = reflector if permitted else None
        self._observed_through: dict[int, LogPart] = {}

    def request_observing(self, thread_id: int, branch: Branch, window: Sequence[Item]) -> bool:
        """Queue the observer if enough of the window is unobserved."""
        if self._observer is None:
            return False
        budgets = self._budgets()

        def is_due(part: LogPart | None) -> bool:
            through = part.through if part else 0
            if window and window[0].position > through + 1:
                return True
            unobserved = window[through + 1 - window[0].position :] if window else ()
            return sum(cost_of(each, budgets) for each in unobserved) >= budgets.observe_every

        # Most turns can tell from what the last one learned that nothing is due.
        known = self._observed_through.get(thread_id)
        if known and known.through <= branch.length and not is_due(known):
            return False
        with self._record.read() as db:
            parts = log.cover(db, branch, branch.length)
        if parts:
            self._observed_through[thread_id] = parts[-1]
        if due := is_due(parts[-1] if parts else None):
            self._jobs.enqueue(OBSERVE_JOB, thread=thread_id)
        return due

    async def observe(self, thread: int) -> None:
        """Observe the thread's unobserved messages, a stretch at a time."""
        if self._observer is None:
            raise NotNow("the observer is off")
        model = self._model(OBSERVE_JOB)
        while due := await asyncio.to_thread(self._next_chunk, thread, model):
            await self._observe_chunk(model, self._observer, *due)
            # Not only at the end: an observer that is far behind may never get there.
            await asyncio.to_thread(self._request_reflecting, thread)

    async def _observe_chunk(
        self, model: BackgroundModel, observer: Observer, chunk: _Chunk, earlier: list[Observation]
    ) -> None:
        after, recap = chunk.after, [each.item for each in earlier]
        reader = observer_reader(self._record, model, observer, earlier)
        async for part, entries in reader.in_parts(chunk.messages):
            if not await asyncio.to_thread(
                self._store, entries, part, after, part[-1].id, 0, recap
            ):
                return
            after = part[-1].position
        if after < chunk.last.position:  # An empty part carries the log over what is not read.
            await asyncio.to_thread(self._store, [], [], after, chunk.last.id, 0)

    async def reflect(self, thread: int) -> None:
        """Rewrite the thread's log more densely, if it is long enough to need it."""
        if self._reflector is None:
            raise NotNow("the reflector is off")
        if not (parts := await asyncio.to_thread(self._parts_to_reflect, thread)):
            return
        entries = await asyncio.to_thread(self._entries_of, parts)
        size = sum(part.tokens for part in parts)
        await asyncio.to_thread(self._usage.budget.require, REFLECT_JOB, size * 2)
        model, cited = self._model(REFLECT_JOB), [each.item for each in entries]
        rewritten = await reflect_on(self._record, model, self._reflector, entries)
        if log.size([each.text for each in rewritten]) >= size:
            raise InvalidOutput("The rewritten log was no smaller, even under the most pressure.")
        generation = parts[0].generation + 1
        await asyncio.to_thread(self._store, rewritten, cited, 0, parts[-1].through_id, generation)
        await asyncio.to_thread(self._request_reflecting, thread)

    async def rebuild_erased(self) -> None:
        if self._observer:
            await fill_gaps(self._record, self._model(OBSERVE_JOB), self._observer)

    def _entries_of(self, parts: Sequence[LogPart]) -> list[Observation]:
        with self._record.read() as db:
            return log.read(db, [part.id for part in parts])

    def _budgets(self) -> Budgets:
        return Budgets.of(self._settings, self._models.main.context_tokens)

    def _model(self, purpose: str) -> BackgroundModel:
        return BackgroundModel.of(self._models.fast, self._settings.zone, purpose)

    def _cover(self, thread_id: int) -> tuple[Branch, list[LogPart]]:
        with self._record.read() as db:
            head_id = db.scalar(select(threads.c.head_id).where(threads.c.id == thread_id))
            branch = Branch.ending_at(db, head_id)
            return branch, log.cover(db, branch, branch.length)

    def _next_chunk(
        self, thread_id: int, model: BackgroundModel
    ) -> tuple[_Chunk, list[Observation]] | None:
        """The next messages to observe, and the end of the log so far."""
        branch, parts = self._cover(thread_id)
        budgets = self._budgets()
        enough = min(budgets.observe_every, model.reading_tokens // 2)
        with self._record.read() as db:
            chunk = next_chunk(db, branch, parts[-1].through if parts else 0, enough, budgets)
        last = [part for part in parts if part.tokens][-1:]
        return (chunk, self._entries_of(last)) if chunk else None

    def _parts_to_reflect(self, thread_id: int) -> list[LogPart]:
        budgets = self._budgets()
        parts = self._cover(thread_id)[1]
        if sum(part.tokens for part in parts) < budgets.reflect_after:
            return []
        # The newest parts stay apart: a reflection can be swapped in only once the window has
        # moved past its end.
        parts = parts[: max(1, len(parts) - 1 - budgets.recent // budgets.observe_every)]
        while len(parts) > 2 and sum(part.tokens for part in parts) > budgets.log:
            parts.pop()
        return parts if any(part.tokens for part in parts) else []

    def _request_reflecting(self, thread_id: int) -> None:
        if self._reflector and self._parts_to_reflect(thread_id):
            self._jobs.enqueue(REFLECT_JOB, thread=thread_id)

    def _store(
        self,
        entries: list[Entry],
        cited: Sequence[Item],
        after: int,
        through_id: int,
        generation: int,
        context: Sequence[Item] = (),
    ) -> bool:
        with self._record.write() as db:
            return log.add_part(db, entries, cited, after, through_id, generation, context)


async def fill_gaps(record: Record, model: BackgroundModel, observer: Observer) -> None:
    """Write erased entries again from the sources that remain, and observe released messages."""
    reader = observer_reader(record, model, observer)
    successors: dict[int, list[int]] = {}
    # Oldest first, so that a reflection's sources are rebuilt before it is.
    for gap, sources in await asyncio.to_thread(_gaps, record):
        ids = [key for source in sources for key in successors.get(source, [source])]
        left = await asyncio.to_thread(_remaining, record, ids)
        if left and left[0].kind == "message":
            left, entries = await reader.as_one(left) or ([], [])
        else:  # The entries it had merged stand in for it until the next reflection.
            entries = [
                Entry(gap.priority, [index], None, [each.text or ""])
                for index, each in enumerate(left)
            ]
        successors[gap.item_id] = await asyncio.to_thread(_fill, record, gap, entries, left)
    for message in await asyncio.to_thread(_to_try_again, record):
        async for _, entries in reader.in_parts([message]):
            await asyncio.to_thread(_add_late, record, message, entries)


def _to_try_again(record: Record) -> list[Item]:
    with record.read() as db:
        ids = db.scalars(to_read_again(OBSERVE_JOB)).all()
    return _remaining(record, list(ids))


def _add_late(record: Record, message: Item, entries: list[Entry]) -> None:
    """Add entries to the densest part that covers the message, if one does yet."""
    covering = (
        select(log_parts.c.id)
        .join(items, items.c.id == log_parts.c.through_id)
        .where(items.c.thread_id == message.thread_id, ~items.c.replaced)
        .where(log_parts.c.after < message.position, items.c.position >= message.position)
    )
    with record.write() as db:
        part_id = db.scalar(covering.order_by(log_parts.c.generation.desc()).limit(1))
        if part_id and are_unchanged(db, [message]):
            log.add_entries(db, part_id, entries, [message])
            tokens = log_parts.c.tokens + log.size([entry.text for entry in entries])
            db.execute(log_parts.update().where(log_parts.c.id == part_id).values(tokens=tokens))
            withdrawal.mark_changed(db)


def _gaps(record: Record) -> list[tuple[Row, list[int]]]:
    """The erased entries' rows, each with the ids of its sources."""
    through = items.alias("through")
    erased = (
        select(observations)
        .join(items, items.c.id == observations.c.item_id)
        .join(log_parts, log_parts.c.id == observations.c.part_id)
        .join(through, through.c.id == log_parts.c.through_id)
        .where(items.c.text.is_(None), ~through.c.replaced)
        .order_by(observations.c.item_id)
    )
    with record.read() as db:
        rows = db.execute(erased).all()
        sources = derived_from(db, [row.item_id for row in rows])
    return [(row, sources[row.item_id]) for row in rows]


def _remaining(record: Record, ids: list[int]) -> list[Item]:
    with record.read() as db:
        found = load_items(db, ids)
    return [found[key] for key in sorted(found) if found[key].text is not None]


def _fill(record: Record, gap: Row, entries: list[Entry], cited: Sequence[Item]) -> list[int]:
    with record.write() as db:
        if not are_unchanged(db, cited):
            return []  # More was erased meanwhile, which has asked for this job again.
        db.execute(observations.delete().where(observations.c.item_id == gap.item_id))
        withdrawal.mark_changed(db)
        return log.add_entries(db, gap.part_id, entries, cited)
