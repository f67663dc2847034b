"""The way in: stores a channel's updates, decides who is served, and makes turns of bursts."""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from ...config.errors import EverthreadError, SettingsError, StorageError
from ...memory.erasure.plans import Preview
from ...nodes.events import Event, Finished, Started
from ...record.incoming import Incoming
from ...record.old_branches import ConfirmationNeeded
from ...record.runs.run import Terms
from .addresses import ChatAddress
from .cards import Cards, topic_card
from .channel import (
    ButtonPress,
    InboundMessage,
    Json,
    MessageContents,
    TypedCommand,
    UnreadableUpdate,
)
from .channels import StoredUpdate
from .commands import find_command, run_command
from .delivery import Sender, failure_text
from .routing import BoundChat
from .tasks import explained, log_fault

log = logging.getLogger(__name__)

_PAIRED = "We are paired. Write to me as you would to a person; /help lists the commands."
_SUSPENDED = (
    "A chat account now belongs to one person, so this one no longer reaches the owner's memory. "
    "Ask whoever runs Everthread for a new pairing code, and send your message again after it."
)
_UNREADABLE = "{} gave me your message in a form that I cannot read. Please send it again."
_EDITED_COMMAND = "An edited command is not run. Send it as a new message."
_UNSERVED_GROUP = "I do not answer in that group. To let me, add {} to {}.group_ids and restart."
_LONGEST_CODE = 40

Work = Callable[[], object]
"""It starts the handling of an update, and returns at once."""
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


class Dispatcher:
    def __init__(self, sender: Sender, cards: Cards, burst_seconds: float) -> None:
        self._sender, self._cards, self._tasks = sender, cards, sender.tasks
        self._router, self._store = sender.router, sender.router.store
        self._burst_seconds = burst_seconds
        self._queues: dict[ChatAddress, BurstQueue] = {}
        self._dispatching, self._commanding = asyncio.Lock(), asyncio.Lock()
        self._last_id = 0

    async def receive(self, updates: Mapping[str, Json]) -> None:
        """Store the updates, and start on all that are stored and not begun."""
        async with self._dispatching:
            admitted = await asyncio.to_thread(self._admit_all, updates)
            # With no pause between them, so that a burst is found whole.
            for row, work in admitted:
                self._last_id = row.id
                if work:
                    work()

    def _admit_all(self, updates: Mapping[str, Json]) -> list[tuple[StoredUpdate, Work | None]]:
        stored = self._store.updates
        stored.add(updates)
        admitted = [(row, self._admit(row)) for row in stored.waiting(self._last_id)]
        if skipped := [row.id for row, work in admitted if not work]:
            stored.finish(skipped)
        return admitted

    def _admit(self, row: StoredUpdate) -> Work | None:
        """The work that the update calls for, if any."""
        owners, service = self._router.read_owners(), self._store.name.title()
        try:
            update = self._router.channel.read(row.body)
            if isinstance(update, ButtonPress):
                press = partial(self._cards.press, update, from_owner=update.sender in owners)
                return partial(self._handle, row, press)
            return update and self._admit_message(Arrival(row, update, update.sender in owners))
        except StorageError:
            raise
        except Exception as error:  # noqa: BLE001
            # Another error's text may quote the message.
            cause = error if isinstance(error, SettingsError) else type(error).__name__
            log.warning("%s's update %s cannot be read (%s).", service, row.key, cause)
            if isinstance(error, UnreadableUpdate) and (sender := error.args[0]) in owners:
                return self._notice(row, sender, _UNREADABLE.format(service))
        return None

    def _admit_message(self, arrival: Arrival) -> Work | None:
        row, message = arrival.row, arrival.message
        address, command = message.address, message.command
        if address.channel != self._store.name:
            raise SettingsError(f"its address must name the channel {self._store.name!r}")
        if not (address.is_group or arrival.from_owner):
            return self._pair(row, message)
        if command and (not arrival.from_owner or _may_be_another_bots(command, address)):
            return None
        if address.is_group and not self._router.channel.serves_group(address.chat):
            if not arrival.from_owner:
                return None
            log.info(advice := _UNSERVED_GROUP.format(address.chat, address.channel))
            return self._notice(row, message.sender, advice)
        if command and message.is_edit:
            return self._notice(row, message.sender, _EDITED_COMMAND)
        if command:
            return partial(self._handle, row, partial(self._obey, arrival, command))
        if message.is_edit and not message.text:  # A live location moves by edits.
            return None
        return partial(self._enqueue, arrival)

    def _pair(self, row: StoredUpdate, message: InboundMessage) -> Work | None:
        if not self._store.owners.pair(message.sender, pairing_code_in(message)):
            is_suspended = message.sender in self._store.owners.suspended()
            return self._notice(row, message.sender, _SUSPENDED) if is_suspended else None
        log.info("Paired with the %s user %s.", self._store.name.title(), message.sender)
        return self._notice(row, message.sender, _PAIRED)

    def _notice(self, row: StoredUpdate, user_id: str, text: str) -> Work:
        address = self._router.private_chat(user_id)
        return partial(self._handle, row, partial(self._sender.tell, row.key, address, text))

    def _enqueue(self, arrival: Arrival) -> None:
        if (address := arrival.message.address) not in self._queues:
            self._queues[address] = BurstQueue(self._sender, self._burst_seconds)
            self._tasks.repeat(self._queues[address].step)
        self._queues[address].add(arrival)

    def _handle(self, row: StoredUpdate, work: Callable[[], Awaitable[None]]) -> None:
        async def once() -> None:
            try:
                await work()
            except Exception as error:  # noqa: BLE001
                log_fault(error)
            await asyncio.to_thread(self._store.updates.finish, [row.id])

        self._tasks.start(once())

    async def _obey(self, arrival: Arrival, command: TypedCommand) -> None:
        address = arrival.message.address
        in_private = (
            self._router.private_chat(arrival.message.sender) if address.is_group else address
        )
        known = find_command(command.name)
        to = address if known and not known.is_private else in_private
        async with self._commanding:
            try:
                await self._run(arrival, command, to)
            except Exception as error:  # noqa: BLE001
                await self._sender.tell(arrival.row.key, in_private, str(explained(error)))

    async def _run(self, arrival: Arrival, command: TypedCommand, to: ChatAddress) -> None:
        message, key = arrival.message, arrival.row.key
        if command.name == "answer":
            await self._cards.answer_typed(command.argument)
            return
        chat = await asyncio.to_thread(self._router.chat, message.address, message.title)
        if command.name == "approvals":
            await self._sender.tell(key, to, await self._cards.list_approvals(chat, to))
            return
        if command.name == "fork" and message.address.topic and not command.argument:
            await self._sender.post(topic_card(message.address, secrets.token_hex(4)))
            return
        match await asyncio.to_thread(run_command, chat, command.name, command.argument):
            case Preview() as plan:
                await self._cards.ask_to_forget(key, to, chat.agent, plan)
            case Incoming() as incoming:
                once = replace(incoming, key=arrival.turn_key)
                await asyncio.to_thread(chat.agent.submit, once, chat.thread)
                await self._sender.tell(key, to, "I am on it.")
            case answer:
                await self._sender.tell(key, to, str(answer))


def pairing_code_in(message: InboundMessage) -> str:
    """What would be the code, if the message were meant to pair its sender."""
    return "".join(message.text[:_LONGEST_CODE].split()[-1:])


def _may_be_another_bots(command: TypedCommand, address: ChatAddress) -> bool:
    is_ours = command.bot or command.name == "answer" or find_command(command.name)
    return address.is_group and not is_ours


class BurstQueue:
    """The messages of one address that have not been submitted yet."""

    def __init__(self, sender: Sender, quiet_seconds: float) -> None:
        self._sender, self._tasks, self._quiet = sender, sender.tasks, quiet_seconds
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
        await asyncio.to_thread(self._store.updates.join, texts, key)
        del self._waiting[: len(burst)]
        typing = self._tasks.start(self._sender.keep_typing(address))
        try:
            await self._pass_on(burst, key)
        except Exception as error:  # noqa: BLE001
            text = failure_text(explained(error), address)
            await self._sender.tell(f"{key}:failed", address, text)
        finally:
            typing.cancel()
        await asyncio.to_thread(self._store.updates.finish, list(texts))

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
            await self._submit(chat, burst, _incoming(first, contents))

    async def _submit(self, chat: BoundChat, burst: list[Arrival], incoming: Incoming) -> None:
        first, message = burst[0], burst[0].message
        is_plain = not (incoming.attachments or incoming.quoted)
        is_alone = first.from_owner and is_plain and message.id == burst[-1].message.id
        editable = message.id if is_alone else None
        # After a restart the key finds the turn that was begun, whichever kind it was.
        may_redo = message.is_edit and is_alone and not first.row.turn
        if may_redo and (run_id := await asyncio.to_thread(self._turn_to_redo, chat, message)):
            redo = replace(incoming, replaces=run_id)
            # If facts would leave with the old wording, the edit is a new message instead.
            with suppress(ConfirmationNeeded):
                await self._to_inbox(chat, redo, editable)
                return
        if message.is_edit and message.text:
            incoming = replace(incoming, text=f"{_EDITED}\n{incoming.text}".rstrip())
        await self._to_inbox(chat, incoming, editable)

    async def _to_inbox(self, chat: BoundChat, incoming: Incoming, message_id: str | None) -> None:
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

        receive = partial(chat.agent.inbox.receive, incoming, chat.thread, on_event)
        await asyncio.to_thread(chat.agent.loop.launch, receive)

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
        Terms(
            driver=driver,
            channel=str(first.message.address),
            attended=first.from_owner,
            spoken=contents.wants_voice,
        ),
        speaker=None if first.from_owner else first.message.sender_name,
        key=first.turn_key,
    )
