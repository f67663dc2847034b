"""When threads are sliced into topics, and topics are drafted as episodes."""

import asyncio
import threading
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import partial

from ....config.errors import InputError
from ....memory.background_model import has_background_model
from ....memory.batches.skipping import fit_to_show
from ....record.items import PRIVATE, Item, parse_id
from ....record.runs.run import Run
from ....record.threads import MAIN
from ...feature import FeatureContext, JobHandler
from .. import drafts
from ..drafts import DRAFT_JOB
from ..entries import SHARED, ShelfEntry
from ..shelves import Shelves
from . import slicer
from .slicer import SLICE_JOB, SLICE_MESSAGES

FEWEST_MESSAGES = 8
"""Fewer new messages are not worth a model call."""
WAITING_DRAFTS = 10

_FEWEST_IN_AN_EPISODE = 4
_STILL_FRESH = timedelta(days=30)


class Topics:
    def __init__(self, context: FeatureContext, shelves: Shelves) -> None:
        self._context, self._memory, self._shelves = context, context.memory, shelves
        self._record, settings = self._memory.record, self._memory.settings
        self._settings, self._has_model = settings.shelf, has_background_model(settings)
        self._drafting = threading.Lock()

    def slice(self, thread: str | None = None) -> None:
        """Slice all of one thread or of every thread now, imports included."""
        self._require_model()
        threads = self._memory.threads
        wanted = [threads.get(thread)] if thread else threads.all()
        for each in wanted:
            self._context.loop.run(self._slice(each.id, everything=True))

    def draft(
        self, thread: str = MAIN, topic: str | int | None = None, shelf: str = SHARED
    ) -> ShelfEntry:
        """Draft an episode now: of a slice, given its id, or of the thread's current topic.

        A topic has one draft: if one waits already, that is returned.
        """
        self._require_model()
        shelf = self._shelves.named(shelf)
        with self._record.read() as db:
            if topic is None:
                messages = slicer.current_messages(db, self._memory.threads.get(thread).id)
            else:
                messages = slicer.messages_of(db, parse_id(topic))
        if not messages:
            raise InputError("There is no such topic. `everthread timeline` lists them.")
        with self._drafting:
            if waiting := drafts.waiting_draft(self._shelves, messages):
                return waiting
            model = self._context.loop.run(self._context.models.background(DRAFT_JOB))
            return self._context.loop.run(drafts.draft(self._shelves, model, messages, shelf))

    def jobs(self) -> Mapping[str, JobHandler]:
        handlers = {SLICE_JOB: self._slice, DRAFT_JOB: self._draft_unasked}
        return handlers if self._has_model and self._settings.slices else {}

    def after_turn(self, run: Run) -> None:
        """Ask for slicing, which waits for a pause in the talk unless there never is one."""
        if not self.jobs() or run.terms.driver == "job" or run.parent_id:
            return
        with self._record.read() as db:
            waiting = slicer.waiting(db, run.thread_id)
        if waiting >= FEWEST_MESSAGES:
            delay = self._settings.quiet_seconds if waiting < SLICE_MESSAGES else None
            self._context.jobs.request(SLICE_JOB, delay=delay, thread=run.thread_id)

    def slice_again(self) -> None:
        """Slice anew the messages around an erased one, which took its slice with it."""
        with self._record.write() as db:
            threads = slicer.drop_withdrawn(db)
        for thread_id in threads:
            self._context.jobs.request(SLICE_JOB, thread=thread_id)

    async def _slice(self, thread: int, everything: bool = False) -> None:
        model = await self._context.models.background(SLICE_JOB)
        slice_next = partial(slicer.slice_next, self._record, model, thread, everything)
        while (closed := await slice_next()) is not None:
            if self._settings.drafts:
                for slice_id in closed:
                    await asyncio.to_thread(self._context.jobs.request, DRAFT_JOB, topic=slice_id)

    async def _draft_unasked(self, topic: int) -> None:
        if messages := await asyncio.to_thread(self._worth_a_draft, topic):
            model = await self._context.models.background(DRAFT_JOB)
            await drafts.draft_unasked(self._shelves, model, messages)

    def _worth_a_draft(self, slice_id: int) -> list[Item]:
        with self._record.read() as db:
            messages = fit_to_show(db, slicer.messages_of(db, slice_id), SLICE_JOB)
            if len(messages) < _FEWEST_IN_AN_EPISODE or drafts.has_episode(db, messages):
                return []
        is_fresh = messages[-1].time > datetime.now(UTC) - _STILL_FRESH
        has_room = len(self._shelves.drafts()) < WAITING_DRAFTS
        return messages if is_fresh and has_room and messages[0].audience == PRIVATE else []

    def _require_model(self) -> None:
        if not self._has_model:
            raise InputError("That takes a capable chat model. Run `everthread setup`.")
