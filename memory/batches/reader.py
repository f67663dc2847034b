"""Has a model read a batch of texts, so that no one text can stop the work.

A batch that fails is halved until the text at fault stands alone, and that one is set aside. An
error's kind does not show whose fault it is: providers answer 400 when credit runs out, and 500 to
some texts. So before a text is blamed, the same work is tried on a harmless sample. If that fails
too, the model is at fault, and the job waits with nothing set aside.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ...config.errors import ContextOverflowError, InvalidOutput, ModelError, RequestRefused
from ...models.chat import TransientModelError
from ...record.database import Record
from ...record.items import Item
from . import skipping
from .skipping import WHOLE, Cause, TextRange

log = logging.getLogger(__name__)

R = TypeVar("R")

_ERRORS_ALLOWED = 2
"""A server's error may be chance, and after an overflow the next attempt reads less at a time."""


@dataclass(frozen=True)
class Batch:
    texts: Sequence[Item]
    alone: bool = False
    """Set on the last try of a single text: show nothing beside it, since that may be the cause."""


@dataclass(frozen=True)
class Reader(Generic[R]):
    """Runs `read` over texts, halving a batch that fails and setting the text at fault aside."""

    name: str
    record: Record
    read: Callable[[Batch], Awaitable[R]]
    read_sample: Callable[[], Awaitable[object]]
    """Does the same work on `samples`, and stores nothing."""
    spans: Mapping[int, TextRange] = field(default_factory=dict)
    """For a text of which the batch holds only a piece, that piece."""
    on_request: bool = False
    """The owner has asked for this very work, which is consent to read an import."""

    async def in_parts(self, texts: Sequence[Item]) -> AsyncIterator[tuple[Sequence[Item], R]]:
        """Each part that could be read, in order, with its result. Usually there is one."""
        if readable := await asyncio.to_thread(self._readable, texts):
            async for part, result in self._halving(readable, is_whole=True):
                yield part, result
                await asyncio.to_thread(self._clear, part)

    async def as_one(self, texts: Sequence[Item]) -> tuple[Sequence[Item], R] | None:
        """One result for all that can be read. None if nothing can."""
        parts = [each async for each in self.in_parts(texts)]
        if len(parts) < 2:
            return parts[0] if parts else None
        sound = [item for part, _ in parts for item in part]
        try:
            return sound, await self.read(Batch(sound))
        except (InvalidOutput, RequestRefused, ContextOverflowError):
            await self._require_working_model()
            return max(parts, key=lambda each: len(each[0]))

    async def _halving(
        self, texts: Sequence[Item], *, is_whole: bool = False
    ) -> AsyncIterator[tuple[Sequence[Item], R]]:
        result = await self._try(Batch(texts))
        if isinstance(result, ModelError) and is_whole:
            await self._require_working_model()
        if isinstance(result, ModelError) and len(texts) == 1:
            result = await self._try(Batch(texts, alone=True))
        if not isinstance(result, ModelError):
            yield texts, result
        elif len(texts) == 1:
            await self._blame(texts[0], result)
        else:
            middle = len(texts) // 2
            for half in (texts[:middle], texts[middle:]):
                async for each in self._halving(half):
                    yield each

    async def _try(self, batch: Batch) -> R | ModelError:
        try:
            return await self.read(batch)
        except ModelError as error:
            if isinstance(error, TransientModelError) and error.retry_after:
                raise
            return error

    async def _require_working_model(self) -> None:
        try:
            await self.read_sample()
        except RequestRefused as error:  # It refuses everything, which is an outage.
            raise ModelError(str(error)) from error

    async def _blame(self, item: Item, error: ModelError) -> None:
        await self._require_working_model()
        cause: Cause = "refused" if isinstance(error, RequestRefused) else "error"
        if isinstance(error, InvalidOutput):
            cause = "unusable"
        allowed = _ERRORS_ALLOWED if cause == "error" else 0

        def count() -> bool:
            span = self.spans.get(item.id, WHOLE)
            with self.record.write() as db:
                return skipping.count_failure(db, self.name, item.id, span, cause, allowed)

        if not await asyncio.to_thread(count):
            raise error
        log.warning("The %s job has set #%d aside (%s), and goes on.", self.name, item.id, cause)

    def _readable(self, texts: Sequence[Item]) -> list[Item]:
        with self.record.read() as db:
            allowed = texts if self.on_request else skipping.fit_to_show(db, texts)
            states = skipping.states(db, self.name, allowed, self.spans)
        return [item for item in allowed if item.text and states.get(item.id) != "aside"]

    def _clear(self, texts: Sequence[Item]) -> None:
        with self.record.read() as db:
            troubled = skipping.states(db, self.name, texts, self.spans)
        if troubled:
            with self.record.write() as db:
                for item_id in troubled:
                    skipping.clear(db, self.name, item_id, self.spans.get(item_id, WHOLE))
