"""Reads lists of {"role", "content"} messages: one, or many, as JSON or JSON Lines."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from .base import SYSTEM, TOOLS, ImportedMessage, Importer, TextIds, label
from .json_stream import JsonStream

_TIMES = ("time", "timestamp", "created_at", "create_time", "created", "date")


class OpenAiLists(Importer):
    format = "OpenAI"
    has_stable_chat_ids = False

    def read(self) -> Iterator[ImportedMessage]:
        numbers = count(1)
        with self.json() as stream:
            while start := stream.peek():
                own = _Conversation(self, {}, 0)
                for record in _records(stream, start):
                    if isinstance(record, list):
                        record = {"messages": record}
                    if "messages" in record:
                        yield from _Conversation(self, record, next(numbers)).lines(
                            record["messages"]
                        )
                    else:
                        own.number = own.number or next(numbers)
                        yield from own.lines([record])


def _records(stream: JsonStream, start: str) -> Iterator[Any]:
    """One array's elements, or the values on the lines up to the next array."""
    if start == "[":
        yield from (stream.value() for _ in stream.elements())
    while start != "[" and stream.peek() not in ("[", ""):
        yield stream.value()


class _Conversation:
    def __init__(self, importer: Importer, about: dict[str, Any], number: int) -> None:
        self.number, self._importer, self._ids = number, importer, TextIds()
        self._title, self._time, self._chat = about.get("title"), _time_of(about), ""

    def lines(self, messages: Iterable[dict[str, Any]]) -> Iterator[ImportedMessage]:
        importer, stem = self._importer, self._importer.file.path.stem
        for message in messages:
            role = message["role"].strip().lower()
            self._time = _time_of(message) or self._time
            if role not in ("user", "assistant"):
                if role not in ("system", "developer", "tool", "function"):
                    raise ValueError(f"{role[:40]!r} is not a role")
                importer.skipped[TOOLS if role in ("tool", "function") else SYSTEM] += 1
                continue
            calls = len(message.get("tool_calls") or ())
            if message.get("function_call"):
                calls += 1
            importer.skipped[TOOLS] += calls
            content = message.get("content") if calls else message["content"]
            text = importer.blocks_text(content).strip()
            if not text and (calls or (content and isinstance(content, list))):
                continue
            own_id = self._ids.next(role, text)
            # Lists have no ids, and many files are called messages.json.
            self._chat = self._chat or label(f"{own_id} {self.number} {stem}")
            thread = label(self._title or (stem if self.number == 1 else f"{stem} {self.number}"))
            time = importer.time(self._time) if self._time else importer.file.modified
            speaker, dated = label(message.get("name")) or role, bool(self._time)
            yield ImportedMessage(
                self._chat, thread or "list", own_id, time, speaker, role, text, dated=dated
            )


def _time_of(fields: dict[str, Any]) -> Any:
    return next(filter(None, map(fields.get, _TIMES)), None)
