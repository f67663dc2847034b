"""One place's messages: gathered into bursts, and answered in order."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from aiogram import Bot

from ..agent import Event, EverthreadError, Failed, Incoming, Listening, Notice, Started
from ..config.errors import Stopped
from ..memory.messaging.places import Place
from .arrivals import Addressee, Arrival
from .cast import Seat
from .composing import EDITED, Composer
from .sending import Sender
from .tasks import Tasks, detached, explained
from .topics import topic_card

ALBUM_SECONDS = 1.0
_LONGEST_BURST_SECONDS = 10
_LONGEST_BURST = 30
_SAME_BURST_SECONDS = 60
"""Messages that waited are one turn only if they were sent this close together."""
_NO_ANSWER = "I could not answer that."


class Conversation:
    def __init__(self, bot: Bot, addressee: Addressee, sender: Sender, tasks: Tasks) -> None:
        self._bot, self._addressee, self._sender, self._tasks = bot, addressee, sender, tasks
        first = sender.cast.first
        self._post, self._quiet = first.schedules.post, first.settings.telegram.burst_seconds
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
        free = asyncio.Event()
        turn = self._tasks.start(self._answer(burst, key, free))
        turn.add_done_callback(lambda _: free.set())
        await free.wait()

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

    async def _answer(self, burst: list[Arrival], key: str, free: asyncio.Event) -> None:
        first, place = burst[0], burst[0].place
        try:
            with self._sender.typing(place) as typing:
                is_new = not await asyncio.to_thread(self._post.places.get, place)
                seat = await asyncio.to_thread(self._sender.cast.seat, place, first.title)
                if is_new and place.topic_id and first.from_owner:
                    await self._sender.post(topic_card(place))
                composer = Composer(self._bot, self._addressee)
                incoming = await composer.compose(burst, key)
                await self._sender.tell(f"{key}:left out", place, "\n".join(composer.problems))
                if incoming:
                    begin = await asyncio.to_thread(self._opening, seat, burst, incoming)
                    # A tool that waits for the next message must not keep it from being read.
                    listening = (typing.cancel, free.set)
                    await follow(self._sender, place, seat.name, key, begin, listening)
        except Exception as error:  # noqa: BLE001
            await self._sender.tell(f"{key}:failed", place, told(explained(error), place))
        await asyncio.to_thread(self._post.inbox.finish, [each.row.id for each in burst])

    def _opening(
        self, seat: Seat, burst: list[Arrival], incoming: Incoming
    ) -> Callable[[], Iterator[Event]]:
        first, message = burst[0], burst[-1].message
        is_plain = not (incoming.attachments or incoming.quoted)
        is_alone = first.from_owner and is_plain and first.message.message_id == message.message_id
        # After a restart the key finds the turn that was begun, whichever kind it was.
        may_redo = first.edited and is_alone and not first.row.turn
        if may_redo and (run_id := self._turn_to_redo(seat, first)):
            text = incoming.text.removeprefix(f"{EDITED}\n")
            incoming = replace(incoming, text=text, replaces=run_id)

        def noting() -> Iterator[Event]:
            for event in seat.agent.stream(incoming, seat.thread):
                if isinstance(event, Started):
                    message_id = message.message_id if is_alone else None
                    self._post.places.note_turn(seat.place, message_id, event.run_id)
                yield event

        return noting

    def _turn_to_redo(self, seat: Seat, edit: Arrival) -> str | None:
        """The thread's last turn, if the edited message began it and it did nothing but reply."""
        binding = self._post.places.get(seat.place)
        if not (binding and binding.run_id and binding.message_id == edit.message.message_id):
            return None
        with suppress(EverthreadError):
            recent = [each.id for each in seat.agent.threads.history(seat.thread, 2)]
            if str(binding.run_id) in recent and not seat.agent.runs.calls(binding.run_id):
                return str(binding.run_id)
        return None


async def follow(
    sender: Sender,
    place: Place,
    name: str,
    key: str,
    begin: Callable[[], Iterator[Event]],
    on_listening: Sequence[Callable[[], object]] = (),
) -> None:
    """See a turn to its end. Its replies leave from the record; only its troubles are told here."""
    run_id = None
    async for event in detached(begin):
        if isinstance(event, Started):
            run_id = event.run_id
        elif isinstance(event, Listening):
            for action in on_listening:
                action()
        elif isinstance(event, Notice) and not place.is_group:
            await sender.tell(f"{key}:notice:{len(event.text)}", place, event.text)
        elif isinstance(event, Failed) and not isinstance(event.error, Stopped):
            text = told(event.error, place)
            await sender.tell(f"{key}:failed", place, text, agent=name, run_id=run_id)


def told(error: EverthreadError, place: Place) -> str:
    """An error may name the owner's servers and files."""
    return _NO_ANSWER if place.is_group else str(error)
