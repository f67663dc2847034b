"""Writes the window and the log as prompt text. Neither changes often, so both are cached."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ..memory.budgets import Budgets
from ..memory.memory import Memory
from ..memory.observations import log
from ..memory.quoting import as_one_line, author, stamp
from ..memory.record.items import Item
from ..memory.window import Window
from ..models.chat import Wire
from ..models.tokens import count_tokens, head_within
from ..tools.remembering import how_to_read_on

_CACHED_MESSAGES = 20_000


@dataclass(frozen=True, slots=True)
class Written:
    messages: list[Wire]
    text: str
    """All of its words, for counting and comparing."""


@dataclass(frozen=True)
class WrittenLog:
    text: str
    tokens: int
    through: int
    """The position of the last message it covers."""


def excerpt(item: Item, tokens: int) -> str:
    """The item's text or, if that is longer than `tokens`, both its ends and a way to read on."""
    text = item.text or ""
    if item.tokens <= tokens:
        return text
    head = head_within(text, tokens * 3 // 5)
    tail = head_within(text[: -tokens * 4 : -1], tokens // 5)[::-1]
    return f"{head}\n{how_to_read_on(item.id, len(head), len(text))}\n…{tail}"


def remembered_rounds(rounds: Sequence[Wire]) -> Wire | None:
    """A turn's tool calls as later turns see them: each result is only a reference."""
    if not rounds:
        return None
    kept = [
        tool_message(each, f"Stored as #{each['item']}.")
        if "item" in each
        else {**each, "content": ""}
        for each in rounds
    ]
    return {"rounds": kept, "tool_tokens": count_tokens(json.dumps(kept, ensure_ascii=False))}


def tool_message(result: Wire, content: str) -> Wire:
    return {"role": "tool", "tool_call_id": result["tool_call_id"], "content": content}


class History:
    def __init__(self, memory: Memory, *, dated: bool) -> None:
        self._memory, self._dated = memory, dated
        self._written: dict[int, Written] = {}
        self._written_for: object = None
        self.log = lru_cache(maxsize=32)(self._log)

    def write(self, window: Window, budgets: Budgets) -> list[Written]:
        key = (window.revision, budgets.message)
        if key != self._written_for or len(self._written) > _CACHED_MESSAGES:
            self._written, self._written_for = {}, key
        known = self._written
        return [
            known.get(item.id) or known.setdefault(item.id, self._write(item, budgets.message))
            for item in window.messages
            if item.text is not None
        ]

    def _write(self, item: Item, tokens: int) -> Written:
        text = excerpt(item, tokens)
        if item.role == "assistant":
            # Calls and their results belong to the reply, so no window's edge can part them.
            fit = item.detail and item.tokens + item.detail["tool_tokens"] <= tokens
            rounds = item.detail["rounds"] if fit else []
            calls = json.dumps(rounds, ensure_ascii=False) if rounds else ""
            return Written([*rounds, {"role": "assistant", "content": text}], calls + text)
        if item.role == "other":
            text = f"{author(item)}: {as_one_line(text)}"
        if self._dated:
            text = f"[{stamp(item.time, self._memory.zone)}] {text}"
        return Written([{"role": "user", "content": text}], text)

    def _log(self, part_ids: tuple[int, ...], revision: int) -> WrittenLog:
        """`revision` only keys the cache."""
        with self._memory.record.read() as db:
            entries, parts = log.read(db, part_ids), log.load_parts(db, part_ids)
        text = "\n".join(entry.render(self._memory.zone) for entry in entries)
        return WrittenLog(
            text, sum(part.tokens for part in parts), parts[-1].through if parts else 0
        )
