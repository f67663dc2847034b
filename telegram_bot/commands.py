"""Runs the shared slash commands in a Telegram chat."""

import secrets

from ..agent import Incoming, Preview, Terms
from ..agent.messaging.commands import COMMANDS, find_command, run_command
from ..agent.messaging.outbox import OutboxEntry
from .cast import AgentRouter, ChatBinding
from .topics import topic_card

VERBS, verb_for = COMMANDS, find_command


class _TelegramChat:
    brief = True

    def __init__(self, cast: AgentRouter, seat: ChatBinding) -> None:
        self._cast, self._seat = cast, seat
        self.agent, self.thread, self.is_group = seat.agent, seat.thread, seat.place.is_group
        self.terms = Terms(channel=seat.place.channel, attended=True)
        self.outbox = cast.first.channels.outbox

    def move(self, thread: str) -> None:
        self.thread = self._cast.move(self._seat.place, self._seat.name, thread).thread


def answer(
    cast: AgentRouter, seat: ChatBinding, name: str, argument: str
) -> str | Preview | OutboxEntry:
    if name == "fork" and not argument and seat.place.topic_id:
        return topic_card(seat.place, secrets.token_hex(4))
    said = run_command(_TelegramChat(cast, seat), name, argument)
    if isinstance(said, Incoming):
        seat.agent.submit(said, seat.thread)
        return "I am on it."
    return said if isinstance(said, Preview) else str(said)
