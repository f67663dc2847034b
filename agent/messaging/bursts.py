"""One chat's messages: gathered into bursts, and submitted in order, each burst as one turn."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from ...config.errors import EverthreadError
from ...nodes.events import Event, Finished, Started
from ...record.incoming import Incoming
from ...record.old_branches import ConfirmationNeeded
from ...record.runs.run import Terms
from .cards import topic_card
from .channel import InboundMessage, MessageContents
from .routing import BoundChat
from .sending import Sender, failure_text
from .tasks import Tasks, explained
from .updates import StoredUpdate

ALBUM_SECONDS = 1.0
_LONGEST_BURST_SECONDS = 10
_LONGEST_BURST = 30
_SAME_BURST_SECONDS = 60
"""Messages that waited are one turn only if they were sent this close together."""
_EDITED = "(I edited an earlier message to read:)"


@dataclass(frozen=True)
class Arrival:
    """A message that is to be answered, with its stored update."""

    row: StoredUpdate
    message: InboundMessage
    from_owner: bool

    @property
    def turn_key(self) -> str:
        channel, sent = self.message.address.channel, self.message.time.timestamp()
        return self.row.turn or f"{channel}:{self.row.key}:{sent}"


class BurstQueue:
    """The messages of one address that have not been submitted yet."""

    def __init__(self, sender: Sender, tasks: Tasks, quiet_seconds: float) -> None:
        self._sender, self._tasks, self._quiet = sender, tasks, quiet_seconds
        self._router, self._store = sender.router, sender.router.store
        self._loop = asyncio.get_running_loop()
        self._waiting: list[Arrival] = []
        self._arrived, self._last_arrival = asyncio.Event(), 0.0

    def add(self, arrival: Arrival) -> None:
        self._waiting.append(arrival)
        self._last_arrival = time.monotonic()
        self._arrived.set()

    async def step(self) -> None:
        """Submit the next burst. The sender follows its turn, and replies leave from the record."""
        burst = await self._next_burst()
        key, address = burst[0].turn_key, burst[0].message.address
        texts = {each.row.id: each.message.text for each in burst}
        await asyncio.to_thread(self._store.inbox.join, texts, key)
        del self._waiting[: len(burst)]
        try:
            with self._sender.typing(address):
                await self._pass_on(burst, key)
        except Exception as error:  # noqa: BLE001
            text = failure_text(explained(error), address)
            await self._sender.tell(f"{key}:failed", address, text)
        await asyncio.to_thread(self._store.inbox.finish, list(texts))

    async def _next_burst(self) -> list[Arrival]:
        while not self._waiting:
            self._arrived.clear()
            await self._arrived.wait()
        first, latest = self._waiting[0], time.monotonic() + _LONGEST_BURST_SECONDS
        if first.row.turn:
            return [each for each in self._waiting if each.row.turn == first.row.turn]
        while len(burst := self._burst()) == len(self._waiting):
            quiet = max(self._quiet, ALBUM_SECONDS) if burst[-1].message.album else self._quiet
            if (seconds := min(self._last_arrival + quiet, latest) - time.monotonic()) <= 0:
                break
            await asyncio.sleep(seconds)
        return burst

    def _burst(self) -> list[Arrival]:
        burst, first = self._waiting[:1], self._waiting[0].message
        for each in self._waiting[1:_LONGEST_BURST]:
            last, message = burst[-1].message, each.message
            if message.is_edit:
                belongs = any(message.id == known.message.id for known in burst)
            else:
                is_close = (message.time - last.time).total_seconds() <= _SAME_BURST_SECONDS
                in_album = message.album and message.album == last.album
                belongs = in_album or (self._quiet and is_close and not first.is_edit)
            if not belongs or message.sender != first.sender:
                break
            burst.append(each)
        return burst

    async def _pass_on(self, burst: list[Arrival], key: str) -> None:
        first, address = burst[0], burst[0].message.address
        is_new = not await asyncio.to_thread(self._store.chats.get, address)
        chat = await asyncio.to_thread(self._router.chat, address, first.message.title)
        if is_new and address.topic and first.from_owner:
            await self._sender.post(topic_card(address))
        # An edit within the burst stands in for its original.
        messages = {each.message.id: each.message for each in burst}
        contents = await self._router.channel.contents(list(messages.values()))
        await self._sender.tell(f"{key}:left out", address, "\n".join(contents.problems))
        if contents.texts or contents.quoted or contents.attachments:
            await asyncio.to_thread(self._submit, chat, burst, _incoming(first, contents))

    def _submit(self, chat: BoundChat, burst: list[Arrival], incoming: Incoming) -> None:
        first, message = burst[0], burst[0].message
        is_plain = not (incoming.attachments or incoming.quoted)
        is_alone = first.from_owner and is_plain and message.id == burst[-1].message.id
        editable = message.id if is_alone else None
        # After a restart the key finds the turn that was begun, whichever kind it was.
        may_redo = message.is_edit and is_alone and not first.row.turn
        if may_redo and (run_id := self._turn_to_redo(chat, message)):
            redo = replace(incoming, replaces=run_id)
            # If facts would leave with the old wording, the edit is a new message instead.
            with suppress(ConfirmationNeeded):
                self._to_inbox(chat, redo, editable)
                return
        if message.is_edit and message.text:
            incoming = replace(incoming, text=f"{_EDITED}\n{incoming.text}".rstrip())
        self._to_inbox(chat, incoming, editable)

    def _to_inbox(self, chat: BoundChat, incoming: Incoming, message_id: str | None) -> None:
        """Store it, and note which turn it begins, in case it is edited. A redo may be undone."""

        def note(run_id: int) -> None:
            note_turn = self._store.chats.note_turn
            self._tasks.start(asyncio.to_thread(note_turn, chat.address, message_id, run_id))

        def on_event(event: Event) -> None:
            with suppress(RuntimeError):  # The channel's loop is closed.
                if isinstance(event, Started) and not incoming.replaces:
                    self._loop.call_soon_threadsafe(note, event.run_id)
                elif isinstance(event, Finished) and incoming.replaces:
                    self._loop.call_soon_threadsafe(note, int(event.reply.message_id))

        chat.agent.loop.launch(partial(chat.agent.inbox.receive, incoming, chat.thread, on_event))

    def _turn_to_redo(self, chat: BoundChat, edit: InboundMessage) -> str | None:
        """The thread's last turn, if the edited message began it and it did nothing but reply."""
        binding, agent = self._store.chats.get(chat.address), chat.agent
        if not (binding and binding.run_id and binding.message_id == edit.id):
            return None
        with suppress(EverthreadError):
            recent = [each.id for each in agent.threads.history(chat.thread, 2)]
            is_busy = agent.runs.get(binding.run_id).is_active or agent.inbox.waiting(chat.thread)
            if str(binding.run_id) in recent and not (is_busy or agent.runs.calls(binding.run_id)):
                return str(binding.run_id)
        return None


def _incoming(first: Arrival, contents: MessageContents) -> Incoming:
    driver = "owner" if first.from_owner else "other"
    return Incoming(
        "\n".join(contents.texts),
        contents.attachments,
        contents.quoted,
        Terms(driver=driver, channel=str(first.message.address), attended=first.from_owner),
        speaker=None if first.from_owner else first.message.sender_name,
        key=first.turn_key,
    )
