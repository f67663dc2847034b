"""What every reader of a history gives: its messages in order, and a count of what it left out."""

import hashlib
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import IO, Any, ClassVar, TextIO

from ...config.errors import InputError, one_line
from ...config.limits import MESSAGE_CHARS, NAME_CHARS, storable
from ...record.details import MessageDetail
from ...record.items import Role
from .choices import Choices
from .entries import InputFile, refusal
from .json_stream import JsonStream
from .times import parse_time

SYSTEM = "system messages"
REASONING = "reasoning steps"
TOOLS = "tool calls and results"
BRANCHES = "on edited or retried branches"
MEDIA = "pictures and files without text"


@dataclass(slots=True)
class Line:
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


class Source(ABC):
    """One file. It can be read any number of times, and holds one conversation at most."""

    format: ClassVar[str]
    names_people: ClassVar[bool] = False
    """Whether the owner may have to say which speaker they are."""
    chat_ids_last: ClassVar[bool] = True
    """False if a conversation may come again under another id."""

    def __init__(self, entry: InputFile, choices: Choices) -> None:
        self.entry, self.choices = entry, choices
        self.skipped = Counter[str]()
        self._file: TextIO | None = None

    def __iter__(self) -> Iterator[Line]:
        self.skipped.clear()
        try:
            for line in self.read():
                if len(line.text) > MESSAGE_CHARS:
                    self.skipped[f"longer than {MESSAGE_CHARS:,} characters"] += 1
                else:
                    line.text = storable(line.text)
                    yield line
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
            cause = f"no {error}" if isinstance(error, KeyError) else one_line(error, 160)
            raise refusal(
                self.entry.path, f"is not laid out as {self.format} writes it ({cause})"
            ) from None

    @abstractmethod
    def read(self) -> Iterator[Line]: ...

    def identity(self, line: Line) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Where the message came from, and what it is under any file name and in any zone."""
        time = line.time.isoformat()[:16] if line.dated else ""
        return (self.format, line.chat, line.id), (line.id, time, line.text)

    def fault(self, number: int, problem: str) -> InputError:
        return refusal(f"{self.entry.path}, line {number}", problem)

    @property
    def bytes_read(self) -> int:
        return self._file.buffer.tell() if self._file and not self._file.closed else 0

    @contextmanager
    def text(self, errors: str = "strict") -> Iterator[IO[str]]:
        with self.entry.open_text(errors) as file:
            self._file = file
            yield file

    @contextmanager
    def json(self) -> Iterator[JsonStream]:
        with self.text() as file:
            yield JsonStream(file, self.entry.path)

    def time(self, value: Any) -> datetime:
        if isinstance(value, float | int) and 1e9 < value < 7e9:
            return datetime.fromtimestamp(value, UTC)
        return parse_time(value, self.choices.zone)

    def titled(self, title: object) -> str:
        return label(f"{self.format}: {label(title) or 'Untitled'}")

    def blocks_text(self, content: Any) -> str:
        """Of content as model APIs write it: a text, or a list of typed blocks."""
        if not isinstance(content, list):
            return content or ""
        texts = []
        for block in content:
            kind = "text" if isinstance(block, str) else block.get("type", "text")
            if kind in ("text", "input_text", "output_text", "voice_note"):
                text = block if isinstance(block, str) else block.get("text")
                texts.append(text["value"] if isinstance(text, dict) else text or "")
            elif "thinking" in kind or "reasoning" in kind:
                self.skipped[REASONING] += 1
            elif "tool" in kind:
                self.skipped[TOOLS] += 1
            elif any(word in kind for word in ("image", "audio", "file", "document")):
                self.skipped[MEDIA] += 1
            else:
                self.skipped[SYSTEM] += 1
        return "\n\n".join(filter(str.strip, texts))


class TextIds:
    """Ids for messages that come without, which hold when others are added or deleted."""

    def __init__(self) -> None:
        self._seen = Counter[str]()

    def next(self, *parts: str) -> str:
        digest = hashlib.sha256(storable(" ".join(parts)).encode()).hexdigest()[:12]
        self._seen[digest] += 1
        return digest if self._seen[digest] == 1 else f"{digest}-{self._seen[digest]}"


def label(value: object) -> str:
    """Fit to name a thread or a speaker, with room for what tells two of them apart."""
    text = unicodedata.normalize("NFC", storable(str(value or "")))
    return " ".join(text.split())[: NAME_CHARS - 40].strip()


def branch(parents: dict[Any, Any], leaf: Any) -> list[Any]:
    """The ids from the root down to the leaf."""
    path: dict[Any, None] = {}
    while leaf in parents and leaf not in path:
        path[leaf] = None
        leaf = parents[leaf]
    return list(reversed(path))
