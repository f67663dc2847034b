"""Reads a history written as JSON Lines."""

import json
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import Any

from ...config.errors import InputError
from ...config.limits import IMPORT_LINE_CHARS, MESSAGE_CHARS, checked_name, storable
from ...record.items import Role
from .base import ImportedMessage, Importer
from .times import AmbiguousDate, DateOrderNeeded, day_comes_first, parse_time

_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "other": "other"}


class JsonLines(Importer):
    """The owner's own format, in which they choose the ids and threads."""

    format = "JSON Lines"
    names_people = True

    def read(self) -> Iterator[ImportedMessage]:
        for number, fields in self._objects():
            try:
                yield self._line(number, fields)
            except AmbiguousDate as error:
                raise DateOrderNeeded(f"{self.file.path}, line {number}: {error}") from None
            except (ValueError, InputError) as error:
                raise self.fault(number, str(error).rstrip(".")) from None

    def identity(self, line: ImportedMessage) -> tuple[tuple[str, ...], tuple[str, ...]]:
        time = f"{line.time:%Y-%m-%d %H:%M}"
        return (line.thread, line.id), (line.id, time, line.speaker, line.text)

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
        with self.text("surrogateescape") as file:
            yield from enumerate(iter(lambda: file.readline(IMPORT_LINE_CHARS + 1), ""), 1)

    def _line(self, number: int, fields: dict[str, Any]) -> ImportedMessage:
        message_id, time = _required(fields, "id"), _required(fields, "time")
        speaker = checked_name(_required(fields, "speaker"), "speaker")
        if "text" not in fields:
            raise ValueError('it has no "text"')
        text = _text(fields, "text")
        if len(text) > MESSAGE_CHARS:
            raise ValueError(f'"text" is longer than {MESSAGE_CHARS:,} characters')
        thread = checked_name(_text(fields, "thread").strip() or self.file.path.stem, "thread")
        role = self._role(_text(fields, "role").strip().lower(), speaker.casefold())
        return ImportedMessage(
            thread, thread, message_id, self._time(time), speaker, role, text, number=number
        )

    def _role(self, stated: str, speaker: str) -> Role:
        if stated and stated not in _ROLES:
            raise ValueError(f'"role" is {stated[:40]!r}; it must be user, assistant or other')
        return _ROLES.get(stated or speaker, "user" if self.options.is_me(speaker) else "other")

    def _time(self, text: str) -> datetime:
        try:
            return parse_time(text, self.options.zone)
        except AmbiguousDate:
            return parse_time(text, self.options.zone, self._day_first)

    @cached_property
    def _day_first(self) -> bool | None:
        """The order of day and month, if the file's other dates agree on one or it was given."""
        shown = {day_comes_first(fields.get("time")) for _, fields in self._objects()} - {None}
        stated = {"dmy": True, "mdy": False}.get(self.options.date_order or "")
        return shown.pop() if len(shown) == 1 else stated


def _text(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    if isinstance(value, dict | list | bool):
        raise ValueError(f'"{key}" must be text')
    return "" if value is None else storable(str(value))


def _required(fields: dict[str, Any], key: str) -> str:
    if value := _text(fields, key).strip():
        return value
    raise ValueError(f'it has no "{key}"')
