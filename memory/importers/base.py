"""The base of all importers, the messages that they yield, and the owner's options."""

import hashlib
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import IO, Any, ClassVar, Literal, TextIO

from ...config.errors import InputError, one_line
from ...config.limits import MESSAGE_CHARS, NAME_CHARS, storable
from ...record.details import MessageDetail
from ...record.items import Role
from .beside import Beside
from .input_files import InputFile, refusal
from .json_stream import JsonStream
from .report import LeftOut
from .times import parse_time

DateOrder = Literal["dmy", "mdy", "ymd"]
SameName = Literal["keep", "update", "replace"]
"""What a file does to an earlier document of its path that differs from it.

`keep` leaves that alone: an upload's name says nothing of where it is from. `update` replaces it
if the two have much in common. `replace` does so in any case, since the owner has said so.
"""

SYSTEM = "system messages"
REASONING = "reasoning steps"
TOOLS = "tool calls and results"
BRANCHES = "on edited or retried branches"
MEDIA = "pictures and files without text"
SERVICE = "service messages"
SUBAGENTS = "subagents' messages"
UNKNOWN = "messages of an unknown kind"

_ALONE = Beside()
_UUID_CHARS = 32
_SPEAKING_ROLES: dict[str, Role] = {
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "model"], "assistant"),
}
_SILENT_ROLES = {
    **dict.fromkeys(["system", "developer"], SYSTEM),
    **dict.fromkeys(["tool", "function", "toolresult", "bashexecution"], TOOLS),
}


@dataclass(frozen=True)
class ImportOptions:
    zone: tzinfo
    """Of times that name none."""
    me: str | None = None
    date_order: DateOrder | None = None
    """For a file whose own dates do not show it."""
    include_erased: bool = False
    trust: bool = False
    """Whether a restored export may bring code and standing permissions."""
    extract: bool | None = None
    """Whether background work may show it to a model. None leaves that to its size."""
    same_name: SameName = "update"
    ocr_languages: str = "eng"

    def is_me(self, speaker: str) -> bool:
        return bool(self.me) and _plain(speaker) == _plain(self.me or "")


def _plain(name: str) -> list[str]:
    return unicodedata.normalize("NFKC", name).casefold().split()


@dataclass(slots=True)
class ImportedMessage:
    """One message of a history, as an importer reads it."""

    chat: str
    """Tells its conversation from the format's others, in this export and in later ones."""
    thread: str
    """What to call the conversation."""
    id: str
    time: datetime
    speaker: str
    role: Role
    text: str
    detail: MessageDetail | None = None
    dated: bool = True
    """False if the time is only the file's."""
    number: int = 0


class Importer(ABC):
    """Reads one file of one format. It may be read any number of times."""

    format: ClassVar[str]
    """The service's name, as reports and thread titles show it."""
    suffixes: ClassVar[tuple[str, ...]] = ()
    """The endings by which its files are picked from a folder, besides the usual ones."""
    names_people: ClassVar[bool] = False
    """Whether the owner may have to say which speaker they are."""
    has_stable_chat_ids: ClassVar[bool] = True
    """False if a conversation may come again under another id."""
    comes_with_files: ClassVar[bool] = False
    """Whether the files beside it in an export are its attachments, and not the owner's notes."""

    def __init__(self, file: InputFile, options: ImportOptions) -> None:
        self.file, self.options = file, options
        self.skipped = Counter[str]()
        self.left_out: list[LeftOut] = []
        self.beside = _ALONE
        self.owners_names: set[str] = set()
        """Other names of the speakers that were found to be the owner."""
        self._stream: TextIO | None = None

    def __iter__(self) -> Iterator[ImportedMessage]:
        self.skipped.clear()
        self.left_out.clear()
        try:
            for line in self.read():
                if len(line.text) > MESSAGE_CHARS:
                    name = f"{line.thread}, {line.time:%Y-%m-%d %H:%M}"
                    self.leave_out(name, f"longer than {MESSAGE_CHARS:,} characters")
                else:
                    line.text = storable(line.text)
                    yield line
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
            cause = f"no {error}" if isinstance(error, KeyError) else one_line(error, 160)
            raise refusal(
                self.file.path, f"is not laid out as {self.format} writes it ({cause})"
            ) from None

    @classmethod
    def recognizes(cls, path: Path, start: str) -> bool:
        """Whether the file, whose text starts so, is of this format."""
        return False

    @classmethod
    def recognizes_json(cls, fields: Mapping[str, Any]) -> bool:
        """Whether a JSON file, whose first object has these fields, is of this format.

        Of a list of `messages` it is given only the first, and no field that follows the list.
        """
        return False

    @classmethod
    def confirms(cls, file: InputFile) -> bool:
        """Whether a file that it recognizes is of this format all through."""
        return True

    @abstractmethod
    def read(self) -> Iterator[ImportedMessage]:
        """The file's messages in order. What is left out is counted in `skipped`."""

    def export_folder(self) -> Path | None:
        """A folder whose other files are the service's, and not the owner's notes."""
        return None

    @property
    def place(self) -> int:
        """Its turn among an export's files, where that is not the order of their names."""
        return 0

    def leave_out(self, name: str, reason: str, cause: str = "") -> None:
        """Count a part of the file that is not imported, and name it in the report."""
        self.left_out.append(LeftOut(name, reason, cause))

    def leave_out_unknown(self, where: str, written: str, what: str = "kind of message") -> None:
        self.leave_out(f"a message in {where}", UNKNOWN, f"{written[:40]!r} is not a known {what}")

    def role_by_name(self, names: Sequence[str]) -> Role:
        """The role of a person who goes by all these names."""
        if not any(map(self.options.is_me, names)):
            return "other"
        self.owners_names.update(names)
        return "user"

    def role_of(self, written: str, where: str) -> Role | None:
        """The role in a talk with a model. None, and counted, if it is neither's speech."""
        name = keyword(written)
        if name in _SILENT_ROLES:
            self.skipped[_SILENT_ROLES[name]] += 1
        elif name not in _SPEAKING_ROLES:
            self.leave_out_unknown(where, written, "role")
        return _SPEAKING_ROLES.get(name)

    def identity(self, line: ImportedMessage) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Where the message came from, and what it is under any file name and in any zone."""
        time = line.time.isoformat()[:16] if line.dated else ""
        return (self.format, line.chat, line.id), (line.id, time, line.text)

    def fault(self, number: int, problem: str) -> InputError:
        return refusal(f"{self.file.path}, line {number}", problem)

    @property
    def bytes_read(self) -> int:
        return self._stream.buffer.tell() if self._stream and not self._stream.closed else 0

    @contextmanager
    def text(self, errors: str = "strict") -> Iterator[IO[str]]:
        with self.file.open_text(errors) as stream:
            self._stream = stream
            yield stream

    @contextmanager
    def json(self) -> Iterator[JsonStream]:
        with self.text() as file:
            yield JsonStream(file, self.file.path)

    def time(self, value: Any) -> datetime:
        if isinstance(value, float | int) and 1e9 < value < 7e9:
            return datetime.fromtimestamp(value, UTC)
        return parse_time(value, self.options.zone)

    def titled(self, title: object) -> str:
        return label(f"{self.format}: {label(title) or 'Untitled'}")

    def blocks_text(self, content: Any) -> str:
        """The text of content as model APIs write it: a string, or a list of typed blocks."""
        if not isinstance(content, list):
            return content or ""
        texts = []
        for block in content:
            kind = "text" if isinstance(block, str) else keyword(block.get("type", "text"))
            if kind in ("text", "input_text", "output_text", "voice_note"):
                text = block if isinstance(block, str) else block.get("text")
                texts.append(text["value"] if isinstance(text, dict) else text or "")
            elif "thinking" in kind or "reasoning" in kind:
                self.skipped[REASONING] += 1
            elif "tool" in kind:
                self.skipped[TOOLS] += 1
            elif any(word in kind for word in ("image", "audio", "file", "document")):
                self.skipped[MEDIA] += 1
            elif kind in ("injected_prompt_block", "token_budget"):
                self.skipped[SYSTEM] += 1
            else:
                self.leave_out_unknown(self.file.path.name, kind, "kind of content")
        return "\n\n".join(filter(str.strip, texts))


class TextIds:
    """Ids for messages that come without, which hold when others are added or deleted."""

    def __init__(self) -> None:
        self._seen = Counter[str]()

    def next(self, *parts: str) -> str:
        digest = hashlib.sha256(storable(" ".join(parts)).encode()).hexdigest()[:12]
        self._seen[digest] += 1
        return digest if self._seen[digest] == 1 else f"{digest}-{self._seen[digest]}"


def keyword(written: str) -> str:
    """A role or a kind, in whatever case or width it was written."""
    return unicodedata.normalize("NFKC", written).casefold().strip(" .\t\n")


def chat_id(stated: object, first_id: str, *opening: object) -> str:
    """A conversation's id. With none stated, its first message's will do only if it is a UUID."""
    if stated or len(first_id) >= _UUID_CHARS:
        return label(stated or first_id)
    return TextIds().next(first_id, *map(str, opening))


def label(value: object) -> str:
    """The value as a thread's or a speaker's name, with room left to tell two of them apart."""
    text = unicodedata.normalize("NFC", storable(str(value or "")))
    return " ".join(text.split())[: NAME_CHARS - 40].strip()


def branch(parents: dict[Any, Any], leaf: Any) -> list[Any]:
    """The ids from the root down to the leaf."""
    path: dict[Any, None] = {}
    while leaf in parents and leaf not in path:
        path[leaf] = None
        leaf = parents[leaf]
    return list(reversed(path))


def abandoned(parents: dict[str, str | None], lines: dict[str, ImportedMessage]) -> set[str]:
    """Prompts that the user went back and wrote again, with all that followed them.

    Other forks are not branches: tool calls made side by side fork the tree too.
    """
    prompts = [key for key, line in lines.items() if line.role == "user" and parents[key]]
    gone = set(prompts).difference({parents[key]: key for key in prompts}.values())
    for key, parent in parents.items():
        if parent in gone:
            gone.add(key)
    return gone


def forwarded(line: ImportedMessage, author: str) -> ImportedMessage:
    """Attribute a forwarded message to its author, not to its sender."""
    line.detail = MessageDetail(forwarded_by=line.speaker)
    line.speaker, line.role = author, "other"
    return line
