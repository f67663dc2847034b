"""The `Channel` protocol: all that a chat service must provide, and what passes through it."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Protocol

from ...record.incoming import Attachment, Quoted
from .addresses import ChatAddress, ChatBindings

FIRST_WAIT_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 60
_COMMAND = re.compile(r"/([A-Za-z_]+)(?:@(\w+))?(?:\s+(.*))?", re.DOTALL)

Json = dict[str, Any]
Receive = Callable[[Mapping[str, Json]], Awaitable[None]]
"""Stores updates, each once for its key. When it returns, they may be acknowledged."""
Fate = Literal["not yet", "refused", "unknown"]


@dataclass(frozen=True)
class TypedCommand:
    """/name@bot argument"""

    name: str
    bot: str | None
    argument: str


@dataclass(frozen=True)
class InboundMessage:
    """A message that is meant for the agent."""

    address: ChatAddress
    sender: str
    id: str
    time: datetime
    text: str
    sender_name: str = "someone"
    title: str = ""
    """The group's or the topic's name."""
    is_edit: bool = False
    is_typed: bool = True
    """False for a forward or a caption, which is never a command."""
    album: str | None = None
    """Messages that share one are a single turn."""
    raw: Any = None
    """The channel's own object, for `Channel.contents`."""

    @property
    def command(self) -> TypedCommand | None:
        return command_in(self.text) if self.is_typed else None


@dataclass(frozen=True)
class ButtonPress:
    sender: str
    data: str
    message_id: str | None = None
    raw: Any = None


@dataclass
class MessageContents:
    """What some messages hold: the sender's words, other people's, and files."""

    texts: list[str] = field(default_factory=list)
    quoted: list[Quoted] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """What was left out, and why. The sender is told."""
    wants_voice: bool = False
    """Whether the reply should be spoken too, with `Channel.send_voice`."""


@dataclass(frozen=True)
class Outgoing:
    """One message to send. `Channel.split` may return a subclass that holds its formatting."""

    text: str
    buttons: Mapping[str, str] = field(default_factory=dict)
    """Each button's label, by the data that a press brings back."""
    is_quiet: bool = False
    key: str = field(default="", kw_only=True)
    """The same in each attempt to send it, also after a restart."""


@dataclass(frozen=True)
class OutgoingFile(Attachment):
    """What `send_file` and `send_voice` are given."""

    key: str = ""
    """As for `Outgoing`."""


class SendError(Exception):
    """A send that failed. Its `fate` decides: try again, report a refusal, or ask the owner."""

    def __init__(self, cause: str, fate: Fate, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.fate, self.retry_after = fate, retry_after


class UnreadableUpdate(ValueError):
    """Raised by `read` with the sender's id, or None. If that is an owner, they are told."""


class Channel(Protocol):
    """One chat service. A subclass writes `listen`, `read` and `send`; the rest has defaults."""

    can_edit: bool = False
    """If so, slow replies grow in place, and an answered card is replaced by its outcome."""
    has_buttons: bool = False
    """If not, a card lists the commands that answer it."""
    drops_repeats: bool = False
    """Whether the service makes one message of sends with one `key`, so that none is in doubt."""
    upload_bytes: int = 0
    """The largest file that `send_file` takes."""
    state_folder: Path = Path()
    """For its keys and its place in the stream. Set before `connect`, and never exported."""

    async def listen(self, receive: Receive) -> None:
        """Pass the service's updates to `receive`, for ever. If it raises, it is called again."""
        ...

    def read(self, update: Json) -> InboundMessage | ButtonPress | None:
        """Parse a stored update, in a thread. None if it is not meant for the agent."""
        ...

    async def send(self, address: ChatAddress, message: Outgoing) -> str | None:
        """Return the new message's id. Any error but a `SendError` puts the message in doubt."""
        ...

    async def connect(self, chats: ChatBindings) -> None:
        """Sign in. It is called first, and in one process of a home at a time."""

    async def aclose(self) -> None:
        """Called last, even if `connect` has failed."""

    def serves_group(self, chat: str) -> bool:
        """Whether the owner lets the agent answer in this group."""
        return False

    async def contents(self, messages: Sequence[InboundMessage]) -> MessageContents:
        """Fetch what the messages of one turn hold."""
        return MessageContents([each.text for each in messages if each.text])

    def split(self, text: str, *, is_markdown: bool) -> Sequence[Outgoing]:
        """Format a text and cut it into messages, the same way each time."""
        return [Outgoing(text)]

    async def wait_until_ready(self, chat: str) -> None:
        """Keep the service's pace. A stop during this wait puts no message in doubt."""

    async def edit(self, address: ChatAddress, message_id: str, message: Outgoing) -> None:
        raise SendError("this channel cannot edit a message", "refused")

    async def send_file(self, address: ChatAddress, file: Attachment) -> str | None:
        raise SendError("this channel cannot send files", "refused")

    async def send_voice(self, address: ChatAddress, note: Attachment) -> str | None:
        """Send a recording, which is Opus in Ogg."""
        return await self.send_file(address, note)

    async def show_typing(self, address: ChatAddress) -> None:
        """Called every few seconds while a turn is under way."""

    async def acknowledge(self, press: ButtonPress, refusal: str | None) -> None:
        """Tell whoever pressed a button that the press has arrived, or why it does not count."""


@dataclass(frozen=True)
class ChannelSetup:
    """A channel as the settings have it. `doctor` asks for one too, so making it must be quick."""

    open: Callable[[], Channel]
    """Called in a thread, so it may import a heavy library."""
    owner_ids: Sequence[str] = ()
    """Owners who need not pair."""
    burst_seconds: float = 1.0
    """How long to wait for another message before answering."""
    verbose: bool = False
    """Whether each tool call is shown."""


def command_in(text: str) -> TypedCommand | None:
    match = _COMMAND.fullmatch(text.strip())
    return match and TypedCommand(match[1].lower(), match[2], match[3] or "")


def backoff(failures: int) -> float:
    """The seconds to wait before the next attempt."""
    return min(FIRST_WAIT_SECONDS * 2 ** min(failures, 16), _LONGEST_WAIT_SECONDS)
