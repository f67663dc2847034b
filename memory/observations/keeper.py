"""The background work that keeps a thread's log ahead of its window."""

import asyncio
from collections.abc import Sequence

from sqlalchemy import select

from ...config.errors import InvalidOutput
from ...config.plugins import resolve
from ...config.settings import Settings
from ...models.tiers import Models
from ...record.branches import Branch
from ...record.database import Record
from ...record.items import Item
from ...record.jobs import JobQueue, NotNow
from ...record.schema import threads
from ...record.usage import UsageLedger
from ..background_model import BackgroundModel, has_background_model
from ..budgets import Budgets
from ..window import cost_of
from . import log
from .entries import Entry
from .log import Observation, Part
from .reading import OBSERVE_JOB, REFLECT_JOB, observing, reflect_on
from .rebuilding import rebuild
from .stretches import Stretch, next_stretch
from .writers import OBSERVERS, REFLECTORS, Observer

REBUILD_JOB = "rebuild"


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
        self._observed_through: dict[int, Part] = {}

    def request_observing(self, thread_id: int, branch: Branch, window: Sequence[Item]) -> bool:
        """Queue the observer if enough of the window is unobserved."""
        if self._observer is None:
            return False
        budgets = self._budgets()

        def is_due(part: Part | None) -> bool:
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
        desk = self._desk(OBSERVE_JOB)
        while due := await asyncio.to_thread(self._next_stretch, thread, desk):
            await self._observe_stretch(desk, self._observer, *due)
            # Not only at the end: an observer that is far behind may never get there.
            await asyncio.to_thread(self._request_reflecting, thread)

    async def _observe_stretch(
        self,
        desk: BackgroundModel,
        observer: Observer,
        stretch: Stretch,
        earlier: list[Observation],
    ) -> None:
        after, recap = stretch.after, [each.item for each in earlier]
        reader = observing(self._record, desk, observer, earlier)
        async for part, entries in reader.in_parts(stretch.messages):
            if not await asyncio.to_thread(
                self._store, entries, part, after, part[-1].id, 0, recap
            ):
                return
            after = part[-1].position
        if after < stretch.last.position:  # An empty part carries the log over what is not read.
            await asyncio.to_thread(self._store, [], [], after, stretch.last.id, 0)

    async def reflect(self, thread: int) -> None:
        """Rewrite the thread's log more densely, if it is long enough to need it."""
        if self._reflector is None:
            raise NotNow("the reflector is off")
        if not (parts := await asyncio.to_thread(self._parts_to_reflect, thread)):
            return
        entries = await asyncio.to_thread(self.entries_of, parts)
        size = sum(part.tokens for part in parts)
        await asyncio.to_thread(self._usage.budget.require, REFLECT_JOB, size * 2)
        desk, cited = self._desk(REFLECT_JOB), [each.item for each in entries]
        rewritten = await reflect_on(self._record, desk, self._reflector, entries)
        if log.size([each.text for each in rewritten]) >= size:
            raise InvalidOutput("The rewritten log was no smaller, even under the most pressure.")
        generation = parts[0].generation + 1
        await asyncio.to_thread(self._store, rewritten, cited, 0, parts[-1].through_id, generation)
        await asyncio.to_thread(self._request_reflecting, thread)

    async def rebuild_erased(self) -> None:
        if self._observer:
            await rebuild(self._record, self._desk(OBSERVE_JOB), self._observer)

    def entries_of(self, parts: Sequence[Part]) -> list[Observation]:
        with self._record.read() as db:
            return log.read(db, [part.id for part in parts])

    def _budgets(self) -> Budgets:
        return Budgets.of(self._settings, self._models.main.context_tokens)

    def _desk(self, purpose: str) -> BackgroundModel:
        return BackgroundModel.of(self._models.fast, self._settings.zone, purpose)

    def _cover(self, thread_id: int) -> tuple[Branch, list[Part]]:
        with self._record.read() as db:
            head_id = db.scalar(select(threads.c.head_id).where(threads.c.id == thread_id))
            branch = Branch.ending_at(db, head_id)
            return branch, log.cover(db, branch, branch.length)

    def _next_stretch(
        self, thread_id: int, desk: BackgroundModel
    ) -> tuple[Stretch, list[Observation]] | None:
        """With the end of the log so far."""
        branch, parts = self._cover(thread_id)
        budgets = self._budgets()
        enough = min(budgets.observe_every, desk.reading_tokens // 2)
        with self._record.read() as db:
            stretch = next_stretch(db, branch, parts[-1].through if parts else 0, enough, budgets)
        last = [part for part in parts if part.tokens][-1:]
        return (stretch, self.entries_of(last)) if stretch else None

    def _parts_to_reflect(self, thread_id: int) -> list[Part]:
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
            return log.add_part(
                db,
                entries,
                cited,
                after=after,
                through_id=through_id,
                generation=generation,
                context=context,
            )
