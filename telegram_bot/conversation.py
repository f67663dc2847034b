"""One place's messages: gathered into bursts, and submitted in order."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from aiogram import Bot

from ..agent import ConfirmationNeeded, Event, EverthreadError, Finished, Incoming, Started
from ..agent.messaging.addresses import ChatAddress
from .arrivals import Addressee, Arrival
from .cast import ChatBinding
from .composing import EDITED, Composer
from .sending import Sender, told
from .tasks import Tasks, explained
from .topics import topic_card

ALBUM_SECONDS = 1.0
_LONGEST_BURST_SECONDS = 10
_LONGEST_BURST = 30
_SAME_BURST_SECONDS = 60
"""Messages that waited are one turn only if they were sent this close together."""


class Conversation:
    def __init__(self, bot: Bot, addressee: Addressee, sender: Sender, tasks: Tasks) -> None:
        self._bot, self._addressee, self._sender, self._tasks = bot, addressee, sender, tasks
        first = sender.cast.first
        self._post, self._quiet = first.channels, first.settings.telegram.burst_seconds
        self._loop = asyncio.get_running_loop()
        self._waiting: list[Arrival] = []
        self._arrived, self._last_arrival = asyncio.Event(), 0.0

    def add(self, arrival: Arrival) -> None:
        self._waiting.append(arrival)
        self._last_arrival = time.monotonic()
        self._arrived.set()

    async def step(self) -> None:
        burst = await self._next_burst()
        key = (
            burst[0].row.turn or f"telegram:{burst[0].row.key}:{burst[0].message.date.timestamp()}"
        )
        await asyncio.to_thread(self._post.inbox.join, [each.row.id for each in burst], key)
        del self._waiting[: len(burst)]
        await self._pass_on(burst, key)

    async def _next_burst(self) -> list[Arrival]:
        while not self._waiting:
            self._arrived.clear()
            await self._arrived.wait()
        first, latest = self._waiting[0], time.monotonic() + _LONGEST_BURST_SECONDS
        if first.row.turn:
            return [each for each in self._waiting if each.row.turn == first.row.turn]
        while len(burst := self._burst()) == len(self._waiting):
            quiet = max(self._quiet, ALBUM_SECONDS * bool(burst[-1].message.media_group_id))
            if (seconds := min(self._last_arrival + quiet, latest) - time.monotonic()) <= 0:
                break
            await asyncio.sleep(seconds)
        return burst

    def _burst(self) -> list[Arrival]:
        burst = self._waiting[:1]
        for each in self._waiting[1:_LONGEST_BURST]:
            last, message = burst[-1].message, each.message
            if each.edited:
                belongs = any(message.message_id == known.message.message_id for known in burst)
            else:
                is_close = (message.date - last.date).total_seconds() <= _SAME_BURST_SECONDS
                in_album = message.media_group_id and message.media_group_id == last.media_group_id
                belongs = in_album or (self._quiet and is_close and not burst[0].edited)
            if not belongs or each.sender_id != burst[0].sender_id:
                break
            burst.append(each)
        return burst

    async def _pass_on(self, burst: list[Arrival], key: str) -> None:
        """The sender follows its turn. Its replies leave from the record."""
        first, place = burst[0], burst[0].place
        try:
            with self._sender.typing(place):
                is_new = not await asyncio.to_thread(self._post.places.get, place)
                seat = await asyncio.to_thread(self._sender.cast.seat, place, first.title)
                if is_new and place.topic_id and first.from_owner:
                    await self._sender.post(topic_card(place))
                composer = Composer(self._bot, self._addressee)
                incoming = await composer.compose(burst, key)
                await self._sender.tell(f"{key}:left out", place, "\n".join(composer.problems))
                if incoming:
                    await asyncio.to_thread(self._submit, seat, burst, incoming)
        except Exception as error:  # noqa: BLE001
            await self._sender.tell(f"{key}:failed", place, told(explained(error), place))
        await asyncio.to_thread(self._post.inbox.finish, [each.row.id for each in burst])

    def _submit(self, seat: ChatBinding, burst: list[Arrival], incoming: Incoming) -> None:
        first, message = burst[0], burst[-1].message
        is_plain = not (incoming.attachments or incoming.quoted)
        is_alone = first.from_owner and is_plain and first.message.message_id == message.message_id
        noting = partial(self._noting, seat.place, message.message_id if is_alone else None)
        # After a restart the key finds the turn that was begun, whichever kind it was.
        may_redo = first.edited and is_alone and not first.row.turn
        if may_redo and (run_id := self._turn_to_redo(seat, first)):
            redo = replace(
                incoming, text=incoming.text.removeprefix(f"{EDITED}\n"), replaces=run_id
            )
            # If facts would leave with the old wording, the edit is a new message instead.
            with suppress(ConfirmationNeeded):
                seat.agent.submit(redo, seat.thread, noting(is_redo=True))
                return
        seat.agent.submit(incoming, seat.thread, noting(is_redo=False))

    def _noting(
        self, place: ChatAddress, message_id: int | None, is_redo: bool
    ) -> Callable[[Event], None]:
        """Notes which turn the message began, in case it is edited. A redo may yet be undone."""

        def note(run_id: int) -> None:
            self._tasks.start(
                asyncio.to_thread(self._post.places.note_turn, place, message_id, run_id)
            )

        def on_event(event: Event) -> None:
            with suppress(RuntimeError):  # The bot's loop is closed.
                if isinstance(event, Started) and not is_redo:
                    self._loop.call_soon_threadsafe(note, event.run_id)
                elif isinstance(event, Finished) and is_redo:
                    self._loop.call_soon_threadsafe(note, int(event.reply.message_id))

        return on_event

    def _turn_to_redo(self, seat: ChatBinding, edit: Arrival) -> str | None:
        """The thread's last turn, if the edited message began it and it did nothing but reply."""
        binding, agent = self._post.places.get(seat.place), seat.agent
        if not (binding and binding.run_id and binding.message_id == edit.message.message_id):
            return None
        with suppress(EverthreadError):
            recent = [each.id for each in agent.threads.history(seat.thread, 2)]
            is_busy = agent.runs.get(binding.run_id).is_active or agent.inbox.waiting(seat.thread)
            if str(binding.run_id) in recent and not (is_busy or agent.runs.calls(binding.run_id)):
                return str(binding.run_id)
        return None
