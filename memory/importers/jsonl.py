"""Reads a history written as JSON Lines."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any

from ...config.errors import InputError
from ...config.limits import IMPORT_LINE_CHARS, MESSAGE_CHARS, checked_name, storable
from ..record.items import Role
from .times import AmbiguousDate, day_comes_first, parse_time

_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "other": "other"}


@dataclass(frozen=True, slots=True)
class Line:
    number: int
    id: str
    time: datetime
    speaker: str
    role: Role
    thread: str
    text: str


class JsonLines:
    """The messages of one file. It can be read any number of times, in constant memory."""

    def __init__(self, path: Path, zone: tzinfo, me: str | None) -> None:
        self.path, self._zone, self._me = path, zone, me and me.strip().casefold()

    def fault(self, number: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {number}: {problem}. Nothing was imported.")

    def __iter__(self) -> Iterator[Line]:
        for number, fields in self._objects():
            try:
                yield self._line(number, fields)
            except (ValueError, InputError) as error:
                raise self.fault(number, str(error).rstrip(".")) from None

    def _objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in self._lines():
            if len(line) > IMPORT_LINE_CHARS:
                raise self.fault(number, f"it is longer than {IMPORT_LINE_CHARS:,} characters")
            # Files joined end to end keep each one's byte order mark.
            if not (line := line.strip().lstrip("\ufeff")):
                continue
            if line.startswith("["):
                raise self.fault(number, "it starts a JSON array. Write one message on each line")
            try:
                line.encode()
                fields = json.loads(line, strict=False)
            except UnicodeEncodeError:
                raise self.fault(number, "it is not UTF-8. Save the file as UTF-8") from None
            except json.JSONDecodeError as error:
                problem = f"it is not one whole JSON object ({error.msg}: column {error.colno})"
                raise self.fault(number, problem) from None
            except (RecursionError, ValueError):
                raise self.fault(number, "it is nested too deeply or holds a huge number") from None
            if not isinstance(fields, dict):
                raise self.fault(number, "it is not a JSON object. Write one message on each line")
            yield number, {key.strip().lower(): value for key, value in fields.items()}

    def _lines(self) -> Iterator[tuple[int, str]]:
        try:
            with self.path.open("rb") as file:
                encoding = json.detect_encoding(file.read(4))
            with self.path.open(encoding=encoding, errors="surrogateescape") as file:
                yield from enumerate(iter(lambda: file.readline(IMPORT_LINE_CHARS + 1), ""), 1)
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}. Nothing was imported.") from None
        except UnicodeError:
            raise InputError(f"{self.path}: is not text. Nothing was imported.") from None

    def _line(self, number: int, fields: dict[str, Any]) -> Line:
        message_id, time = _required(fields, "id"), _required(fields, "time")
        speaker = checked_name(_required(fields, "speaker"), "speaker")
        if "text" not in fields:
            raise ValueError('it has no "text"')
        text = _text(fields, "text")
        if len(text) > MESSAGE_CHARS:
            raise ValueError(f'"text" is longer than {MESSAGE_CHARS:,} characters')
        thread = checked_name(_text(fields, "thread").strip() or self.path.stem, "thread")
        role = self._role(_text(fields, "role").strip().lower(), speaker.casefold())
        return Line(number, message_id, self._time(time), speaker, role, thread, text)

    def _role(self, stated: str, speaker: str) -> Role:
        if stated and stated not in _ROLES:
            raise ValueError(f'"role" is {stated[:40]!r}; it must be user, assistant or other')
        return _ROLES.get(stated or speaker, "user" if speaker == self._me else "other")

    def _time(self, text: str) -> datetime:
        try:
            return parse_time(text, self._zone)
        except AmbiguousDate:
            return parse_time(text, self._zone, self._day_first)

    @cached_property
    def _day_first(self) -> bool | None:
        """The order of day and month, if the file's other dates agree on one."""
        shown = {day_comes_first(fields.get("time")) for _, fields in self._objects()} - {None}
        return shown.pop() if len(shown) == 1 else None


def _text(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    if isinstance(value, dict | list | bool):
        raise ValueError(f'"{key}" must be text')
    return "" if value is None else storable(str(value))


def _required(fields: dict[str, Any], key: str) -> str:
    if value := _text(fields, key).strip():
        return value
    raise ValueError(f'it has no "{key}"')
