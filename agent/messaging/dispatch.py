"""Stores a channel's updates, decides who is served, and hands each update to its handler."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial

from ...config.errors import StorageError
from ...memory.erasure.plans import Preview
from ...record.incoming import Incoming
from .addresses import ChatAddress
from .bursts import Arrival, BurstQueue
from .cards import Cards, topic_card
from .channel import ButtonPress, InboundMessage, Json, TypedCommand, UnreadableUpdate
from .commands import find_command, run_command
from .sending import Sender
from .tasks import Tasks, explained, log_fault
from .updates import StoredUpdate

log = logging.getLogger(__name__)

_PAIRED = "We are paired. Write to me as you would to a person; /help lists the commands."
_UNREADABLE = "{} gave me your message in a form that I cannot read. Please send it again."
_EDITED_COMMAND = "An edited command is not run. Send it as a new message."
_UNSERVED_GROUP = "I do not answer in that group. To let me, add {} to {}.group_ids and restart."
_LONGEST_CODE = 40

Work = Callable[[], object]
"""It starts the handling of an update, and returns at once."""


class Dispatcher:
    """The way in for one channel."""

    def __init__(self, sender: Sender, cards: Cards, tasks: Tasks, burst_seconds: float) -> None:
        self._sender, self._cards, self._tasks = sender, cards, tasks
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
        inbox = self._store.inbox
        inbox.add(updates)
        admitted = [(row, self._admit(row)) for row in inbox.waiting(self._last_id)]
        if skipped := [row.id for row, work in admitted if not work]:
            inbox.finish(skipped)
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
            log.warning("%s's update %s cannot be read, so it is skipped.", service, row.key)
            if isinstance(error, UnreadableUpdate) and error.sender and error.sender in owners:
                return self._notice(row, error.sender, _UNREADABLE.format(service))
        return None

    def _admit_message(self, arrival: Arrival) -> Work | None:
        row, message = arrival.row, arrival.message
        address, command = message.address, message.command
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
        words = message.text[:_LONGEST_CODE].split()
        if not (words and self._store.owners.pair(message.sender, words[-1])):
            return None
        log.info("Paired with the %s user %s.", self._store.name.title(), message.sender)
        return self._notice(row, message.sender, _PAIRED)

    def _notice(self, row: StoredUpdate, user_id: str, text: str) -> Work:
        address = self._router.private_chat(user_id)
        return partial(self._handle, row, partial(self._sender.tell, row.key, address, text))

    def _enqueue(self, arrival: Arrival) -> None:
        if (address := arrival.message.address) not in self._queues:
            self._queues[address] = BurstQueue(self._sender, self._tasks, self._burst_seconds)
            self._tasks.repeat(self._queues[address].step)
        self._queues[address].add(arrival)

    def _handle(self, row: StoredUpdate, work: Callable[[], Awaitable[None]]) -> None:
        async def once() -> None:
            try:
                await work()
            except Exception as error:  # noqa: BLE001
                log_fault(error)
            await asyncio.to_thread(self._store.inbox.finish, [row.id])

        self._tasks.start(once())

    async def _obey(self, arrival: Arrival, command: TypedCommand) -> None:
        in_private = address = arrival.message.address
        if address.is_group:
            in_private = self._router.private_chat(arrival.message.sender)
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


def _may_be_another_bots(command: TypedCommand, address: ChatAddress) -> bool:
    is_ours = command.bot or command.name == "answer" or find_command(command.name)
    return address.is_group and not is_ours
