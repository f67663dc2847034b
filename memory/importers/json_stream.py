"""Walks a JSON file of any size, and hands `json` one value of it at a time."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from ...config.errors import InputError
from .input_files import refusal

VALUE_CHARS = 128_000_000
"""Of one conversation, or one Telegram message."""

LINES_SUFFIXES = (".jsonl", ".ndjson")

_JSON_START = re.compile(r'\s*(\[\s*)*\{\s*"')
_CHUNK_CHARS = 1 << 20
# A token that the buffer's end has cut in two fails, or ends, this near to it.
_TOKEN_CHARS = 64
_DECODER = json.JSONDecoder(strict=False)
# Files joined end to end keep each one's byte order mark.
_SPACE = re.compile(r"[\s\ufeff]*")
# `json` reads "1.5e+" as 1.5, and leaves the rest.
_UNFINISHED_NUMBER = re.compile(r"(?<=\d)(?:\.|[eE][+-]?)\r?\n?")
_HEX_ESCAPE = re.compile(r"(\\\\)|\\x(?=[0-9a-fA-F]{2})")


def is_json(path: Path, start: str) -> bool:
    return bool(_JSON_START.match(start)) or path.suffix.lower() in (".json", *LINES_SUFFIXES)


class JsonStream:
    def __init__(self, file: IO[str], name: object) -> None:
        self._file, self._name = file, name
        self._buffer, self._at, self._lines_dropped = "", 0, 0

    def peek(self) -> str:
        """The first character of what comes next; empty at the end."""
        while True:
            self._at = _SPACE.match(self._buffer, self._at).end()  # pyright: ignore[reportOptionalMemberAccess]
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                self._recover(error)
                continue
            except (RecursionError, ValueError):
                raise self.fault("it is nested too deeply or holds a huge number") from None
            if end < len(self._buffer) - _TOKEN_CHARS or not self._read_more():
                if _UNFINISHED_NUMBER.fullmatch(self._buffer, end):
                    raise self._cut_off()
                self._at = end
                return value

    def elements(self) -> Iterator[None]:
        """Stops before each element of the array that comes next, for the caller to read it."""
        return self._inside("[", "]")

    def keys(self) -> Iterator[str]:
        """Stops before each value of the object that comes next, for the caller to read it."""
        for _ in self._inside("{", "}"):
            key = self.value()
            self._expect(":")
            yield str(key)

    def records(self) -> Iterator[Any]:
        """The elements of an array, or values that follow one another as in JSON Lines."""
        while start := self.peek():
            if start == "[":
                yield from (self.value() for _ in self.elements())
            else:
                yield self.value()

    def fault(self, problem: str) -> InputError:
        line = self._lines_dropped + self._buffer.count("\n", 0, self._at) + 1
        return refusal(f"{self._name}, line {line}", problem)

    def _inside(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._expect(",")
        self._at += 1

    def _expect(self, mark: str) -> None:
        if not (found := self.peek()):
            raise self._cut_off()
        if found != mark:
            raise self.fault(f"it is not valid JSON: {mark!r} should stand where {found!r} does")
        self._at += 1

    def _recover(self, error: json.JSONDecodeError) -> None:
        if self._buffer.startswith("\\x", error.pos):  # Telegram Desktop has written these.
            rest = _HEX_ESCAPE.sub(lambda found: found[1] or "\\u00", self._buffer[self._at :])
            if len(rest) > len(self._buffer) - self._at:
                self._buffer = self._buffer[: self._at] + rest
                return
        unterminated = error.msg.startswith("Unterminated")
        if (unterminated or error.pos >= len(self._buffer) - _TOKEN_CHARS) and self._read_more():
            return
        if unterminated or re.fullmatch(r"[\w\\.+-]*\s*", self._buffer[error.pos :]):
            raise self._cut_off()
        self._at = error.pos
        raise self.fault(f"it is not valid JSON ({error.msg.removesuffix(' at')})")

    def _read_more(self) -> bool:
        """Double what is buffered, so that a long value is parsed only a few times."""
        unread = len(self._buffer) - self._at
        if unread > VALUE_CHARS:
            raise self.fault(f"one record is longer than {VALUE_CHARS:,} characters")
        if not (more := self._file.read(max(_CHUNK_CHARS, min(unread, VALUE_CHARS + 1 - unread)))):
            return False
        self._lines_dropped += self._buffer.count("\n", 0, self._at)
        self._buffer, self._at = self._buffer[self._at :] + more, 0
        return True

    def _cut_off(self) -> InputError:
        return refusal(
            self._name, "is cut off: it ends in the middle of a record. Download or export it again"
        )
