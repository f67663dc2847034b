"""What memory's own jobs do. Each feature brings the handlers of its own."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import cache
from typing import Any

from ..config.plugins import LANGCHAIN_IMPORT
from ..features.feature import FeatureContext, JobHandler
from ..memory.background_model import has_background_model
from ..memory.batches.reader import Batch, Reader
from ..memory.entities.judging import JUDGE_JOB
from ..memory.erasure.erasing import COMPACT_JOB
from ..memory.facts import backlog, extraction
from ..memory.facts.backlog import BACKLOG_JOB, EXTRACT_JOB, IDLE_JOB, Portion
from ..memory.facts.portraits import PORTRAITS_JOB, rewrite, stale_subjects
from ..memory.facts.reading import CommitmentWatch
from ..memory.index.indexer import INDEX_JOB
from ..memory.observations.keeper import REBUILD_JOB, LogKeeper
from ..memory.observations.writers import OBSERVE_JOB, REFLECT_JOB
from ..memory.upkeep import ENTITIES_JOB
from ..record.items import Item, are_unchanged, load_items
from ..record.jobs import NotNow
from ..tools.hooks import HookCall, Hooks


class MemoryJobs:
    """The jobs that index, observe and mine what is said."""

    def __init__(self, context: FeatureContext, hooks: Hooks, commitments: CommitmentWatch) -> None:
        self._commitments = commitments
        self.context, self.memory, self._hooks = context, context.memory, hooks

    def jobs(self) -> Mapping[str, JobHandler]:
        handlers: dict[str, JobHandler] = {
            INDEX_JOB: self.index,
            ENTITIES_JOB: self.find_entities,
            COMPACT_JOB: self.compact,
            IDLE_JOB: self.idle,
        }
        settings = self.memory.settings
        if has_background_model(settings):
            handlers |= {
                OBSERVE_JOB: self.observe,
                REFLECT_JOB: self.reflect,
                REBUILD_JOB: self.rebuild,
            }
        if self.memory.extracts:
            handlers |= {
                EXTRACT_JOB: self.extract,
                BACKLOG_JOB: self.backlog,
                JUDGE_JOB: self.judge,
                PORTRAITS_JOB: self.portraits,
            }
        return handlers

    async def index(self) -> None:
        await _take(self.memory.indexer.steps())

    async def find_entities(self) -> None:
        await _take(self.memory.entities.steps())

    async def compact(self) -> None:
        """Chroma keeps the bytes of deleted vectors, so it is built again without them."""
        if not await asyncio.to_thread(self.memory.indexer.semantic.reset):
            raise NotNow("it is left to the process that has Chroma open", time.time() + 5)
        await self.index()

    async def idle(self, thread: int) -> None:
        if self.memory.extracts:
            await asyncio.to_thread(self.context.jobs.request, EXTRACT_JOB, lane=thread)
        for each in await asyncio.to_thread(self.memory.threads.all):
            if each.id == thread:
                await self._hooks.run(HookCall("thread_idle", each.name))

    async def observe(self, thread: int) -> None:
        await (await self._log_keeper()).observe(thread)

    async def reflect(self, thread: int) -> None:
        await (await self._log_keeper()).reflect(thread)

    async def rebuild(self) -> None:
        await (await self._log_keeper()).rebuild_erased()

    async def extract(self, lane: int) -> None:
        await self._mine_all(lambda: self._mine_talk(lane))

    async def backlog(self) -> None:
        await self._mine_all(self._mine_backlog)

    async def _mine_all(self, mine_next: Callable[[], Awaitable[object]]) -> None:
        mined = False
        try:
            while await mine_next():
                mined = True
        finally:  # A backlog may take days, and what is mined so far needs its portraits now.
            if mined:
                await asyncio.to_thread(self._request_follow_up)

    def _request_follow_up(self) -> None:
        self.context.jobs.request(
            JUDGE_JOB if self.memory.entities.has_close_calls() else PORTRAITS_JOB
        )

    async def judge(self) -> None:
        try:
            await self.memory.entities.judge((await self.context.models.background(JUDGE_JOB)).ask)
        finally:
            await asyncio.to_thread(self.context.jobs.request, PORTRAITS_JOB)

    async def portraits(self) -> None:
        await self.find_entities()
        if subjects := await asyncio.to_thread(stale_subjects, self.memory.record):
            model = await self.context.models.background(PORTRAITS_JOB)
            await rewrite(self.memory.record, model, subjects)

    async def _log_keeper(self) -> LogKeeper:
        memory, models = self.memory, await self.context.models.get()
        return LogKeeper(memory.settings, memory.record, memory.jobs, memory.usage, models)

    async def _mine_talk(self, lane: int) -> Portion | None:
        """Mine the lane's next portion, if one is due."""
        if portion := await asyncio.to_thread(self.memory.next_to_extract, lane):
            await self._mine(portion, EXTRACT_JOB)
        return portion

    async def _mine_backlog(self) -> Portion | None:
        """Mine the backlog's newest portion, if there is one."""
        record = self.memory.record

        def choose() -> tuple[Portion | None, int]:
            with record.read() as db:
                portion = backlog.next_backlog(db, self.memory.settings.memory.extract_every_tokens)
                return portion, backlog.tokens_waiting(db, portion) if portion else 0

        def note(portion: Portion, before: int) -> None:
            with record.write(durable=False) as db:
                backlog.note_mined(
                    db, len(portion.ids), before - backlog.tokens_waiting(db, portion)
                )

        portion, size = await asyncio.to_thread(choose)
        if portion:
            await self._mine(portion, BACKLOG_JOB)
            await asyncio.to_thread(note, portion, size)
        return portion

    async def _mine(self, portion: Portion, purpose: str) -> None:
        record, models = self.memory.record, await self.context.models.get()
        graph = await asyncio.to_thread(_extraction_graph)

        def load() -> list[Item]:
            with record.read() as db:
                return sorted(load_items(db, portion.ids).values(), key=lambda item: item.id)

        async def read(batch: Batch) -> None:
            from langsmith import tracing_context

            from ..nodes.extraction import ExtractionContext

            ids = [item.id for item in batch.texts]
            start = {"ids": ids, "spans": portion.spans, "alone": batch.alone, "purpose": purpose}
            with tracing_context(enabled=False):
                await graph.ainvoke(
                    start, context=ExtractionContext(self.memory, models, self._commitments)
                )

        def pass_the_rest() -> None:
            with record.write() as db:
                # A text that has lost words meanwhile is read again, for its other facts.
                if are_unchanged(db, [each for each in texts if each.text and not each.replaced]):
                    backlog.advance(db, portion)

        model = await self.context.models.background(purpose)
        reader = Reader(
            EXTRACT_JOB, record, read, lambda: extraction.try_samples(model), portion.spans
        )
        texts = await asyncio.to_thread(load)
        async for _ in reader.in_parts(texts):
            pass  # The graph has stored the part's facts.
        await asyncio.to_thread(pass_the_rest)


@cache
def _extraction_graph() -> Any:
    with LANGCHAIN_IMPORT:
        from ..graphs.extraction import extraction_graph

    return extraction_graph()


async def _take(steps: Iterator[object]) -> None:
    """Each step in a thread, so that the job can be stopped between two."""
    while await asyncio.to_thread(next, steps, None):
        pass
