"""The jobs that mine texts for facts: one for each thread's fresh talk, and one for the backlog."""

import asyncio
from functools import cache
from typing import TYPE_CHECKING, Any

from ..memory.batches.reader import Batch, Reader
from ..memory.facts import backlog, estimating, extraction
from ..memory.facts.backlog import BACKLOG_JOB, EXTRACT_JOB, Portion
from ..record.items import Item, are_unchanged, load_items

if TYPE_CHECKING:
    from .core import Core


async def mine_talk(core: "Core", lane: int) -> Portion | None:
    """Mine the lane's next portion, if one is due."""
    if portion := await asyncio.to_thread(core.memory.next_to_extract, lane):
        await _mine(core, portion, EXTRACT_JOB)
    return portion


async def mine_backlog(core: "Core") -> Portion | None:
    """Mine the backlog's newest portion, if there is one."""
    record = core.memory.record

    def choose() -> tuple[Portion | None, int]:
        with record.read() as db:
            portion = backlog.next_backlog(db, core.settings.memory.extract_every_tokens)
            return portion, estimating.size_of(db, portion) if portion else 0

    def note(portion: Portion, before: int) -> None:
        with record.write(durable=False) as db:
            estimating.note_mined(db, len(portion.ids), before - estimating.size_of(db, portion))

    portion, size = await asyncio.to_thread(choose)
    if portion:
        await _mine(core, portion, BACKLOG_JOB)
        await asyncio.to_thread(note, portion, size)
    return portion


async def _mine(core: "Core", portion: Portion, purpose: str) -> None:
    record, services = core.memory.record, (await core.turns()).services
    graph = await asyncio.to_thread(_graph)

    def load() -> list[Item]:
        with record.read() as db:
            return sorted(load_items(db, portion.ids).values(), key=lambda item: item.id)

    async def read(batch: Batch) -> None:
        from langsmith import tracing_context

        ids = [item.id for item in batch.texts]
        start = {"ids": ids, "spans": portion.spans, "alone": batch.alone, "purpose": purpose}
        with tracing_context(enabled=False):
            await graph.ainvoke(start, context=services)

    def pass_the_rest() -> None:
        with record.write() as db:
            # A text that has lost words meanwhile is read again, for its other facts.
            if are_unchanged(db, [each for each in texts if each.text and not each.replaced]):
                backlog.advance(db, portion)

    desk = services.desk(purpose)
    reader = Reader(EXTRACT_JOB, record, read, lambda: extraction.try_samples(desk), portion.spans)
    texts = await asyncio.to_thread(load)
    async for _ in reader.in_parts(texts):
        pass  # The graph has stored the part's facts.
    await asyncio.to_thread(pass_the_rest)


@cache
def _graph() -> Any:
    from ..graphs.extraction import extraction_graph

    return extraction_graph()
