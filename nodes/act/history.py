"""Writes the window and the log as prompt text. Neither changes often, so both are cached."""

import json
from dataclasses import dataclass
from functools import lru_cache

from ...memory.budgets import Budgets
from ...memory.memory import Memory
from ...memory.observations import log
from ...memory.quoting import as_one_line, author, stamp
from ...memory.window import Window
from ...models.chat import Wire
from ...models.tokens import head_within
from ...record.details import MessageDetail
from ...record.items import Item, any_untrusted
from ...record.turns import split_waiting_notice
from ...tools.builtin.memory import how_to_read_on

_CACHED_MESSAGES = 20_000


@dataclass(frozen=True, slots=True)
class Written:
    """One stored message as messages of a request."""

    messages: list[Wire]
    text: str
    """All of its words, for counting and comparing."""


@dataclass(frozen=True)
class WrittenLog:
    text: str
    tokens: int
    through: int
    """The position of the last message it covers."""
    tainted: bool


def excerpt(item: Item, tokens: int, chars: int | None = None) -> str:
    """The item's text or, if that is longer than either limit, its ends and a way to read on."""
    text = item.text or ""
    if chars and len(text) > chars:
        tokens = min(tokens, item.tokens * chars // len(text))
    elif item.tokens <= tokens:
        return text
    head = head_within(text, tokens * 3 // 5)[: chars and chars * 3 // 5]
    tail = head_within(text[: -tokens * 4 : -1], tokens // 5)[: chars and chars // 5][::-1]
    return f"{head}\n{how_to_read_on(item.id, len(head), len(text))}\n…{tail}"


def is_kept_outside(message: Item) -> bool:
    """Whether it is shown in its own turn only, like a webhook's. A task's orders are not."""
    return message.origin == "external" and not MessageDetail.of(message.detail).task


def as_outside(item: Item, text: str, source: str) -> str:
    """Quote outside text. Every line is marked, so that none can pass for ours."""
    lines = "\n".join(f"| {as_one_line(line)}" for line in text.splitlines())
    named = json.dumps(as_one_line(source).replace("<", "‹")[:100], ensure_ascii=False)
    return f'<outside id="#{item.id}" from={named}>\n{lines}\n</outside>'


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
        *earlier, newest = (item for item in window.messages if item.text is not None)
        return [
            known.get(item.id) or known.setdefault(item.id, self._write(item, budgets.message))
            for item in earlier
        ] + [self._write(newest, budgets.newest)]

    def _write(self, item: Item, tokens: int) -> Written:
        text, detail = excerpt(item, tokens), MessageDetail.of(item.detail)
        if item.role == "assistant":
            own_words, note = split_waiting_notice(text)
            if note:
                said = [{"role": "assistant", "content": own_words}] if own_words else []
                return Written([*said, {"role": "user", "content": note}], own_words + note)
            # Calls and their results belong to the reply, so no window's edge can part them.
            fit = item.tokens + detail.tool_tokens <= tokens
            rounds = detail.rounds if fit else []
            calls = json.dumps(rounds, ensure_ascii=False) if rounds else ""
            reply = {"role": "assistant"}
            if rounds and rounds[-1]["role"] == "assistant":
                *rounds, reply = rounds
            return Written([*rounds, {**reply, "content": text}], calls + text)
        if is_kept_outside(item):
            text = f"[Text from outside, stored as #{item.id}.]"
        elif item.role == "other":
            text = f"{author(item)}: {as_one_line(text)}"
        if enclosed := detail.enclosed:
            last = f" to #{enclosed[-1]}" if len(enclosed) > 1 else ""
            text += f"\n[Forwarded or attached, stored as #{enclosed[0]}{last}.]"
        if self._dated:
            text = f"[{stamp(item.time, self._memory.zone)}] {text}"
        return Written([{"role": "user", "content": text}], text)

    def _log(self, part_ids: tuple[int, ...], revision: int) -> WrittenLog:
        """Write these parts of the log. `revision` only keys the cache."""
        with self._memory.record.read() as db:
            entries, parts = log.read(db, part_ids), log.load_parts(db, part_ids)
        text = "\n".join(entry.render(self._memory.zone) for entry in entries)
        tokens, through = sum(part.tokens for part in parts), parts[-1].through if parts else 0
        return WrittenLog(text, tokens, through, any_untrusted(each.item for each in entries))
