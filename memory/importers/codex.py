"""Reads a Codex transcript: one session's rollout, as JSON Lines."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PureWindowsPath
from typing import Any

from .base import (
    BRANCHES,
    REASONING,
    SUBAGENTS,
    SYSTEM,
    TOOLS,
    ImportedMessage,
    Importer,
    TextIds,
    keyword,
    label,
)

# The program puts these into the user's turn, each as a block of its own.
_INJECTED = re.compile(
    r"<(skill|subagents|[a-z]+(?:_[a-z]+)+)\b[^<>]*>.*</\1>|</?image\b[^<>]*>"
    r"|# AGENTS\.md instructions.*</INSTRUCTIONS>",
    re.DOTALL,
)
# By a word of the item's kind.
_NOT_SAID = {
    **{"call": TOOLS, "tool": TOOLS, "reasoning": REASONING, "agent_message": SUBAGENTS},
    **{"compaction": SYSTEM, "snapshot": SYSTEM},
}
_EDITOR_CONTEXT = ("# Context from my IDE setup:", "# Files mentioned by the user:")
_REQUEST = "## My request for Codex:"


class Codex(Importer):
    """One file of ~/.codex/sessions."""

    format = "Codex"
    has_stable_chat_ids = False  # A fork starts a new file with a copy of the old.

    @classmethod
    def recognizes_json(cls, fields: Mapping[str, Any]) -> bool:
        is_early = fields.keys() - {"git"} == {"id", "timestamp", "instructions"}
        return is_early or (fields.get("type") == "session_meta" and "payload" in fields)

    def read(self) -> Iterator[ImportedMessage]:
        lines: list[ImportedMessage] = []
        ids = TextIds()
        with self.json() as stream:
            events = stream.records()
            first = next(events)
            about, time = first.get("payload", first), first["timestamp"]
            chat, project = label(about["id"]), PureWindowsPath(about.get("cwd") or "").name
            for event in events:
                time, item = event.get("timestamp") or time, event.get("payload", event)
                kind = keyword(item.get("type") or "")
                if kind == "thread_rolled_back":
                    self._roll_back(lines, item["num_turns"])
                elif "payload" in event and keyword(event["type"]) != "response_item":
                    continue  # Events repeat the items, or hold settings and counts.
                elif kind == "message":
                    role = self.role_of(item["role"], self.file.path.name)
                    if role and (text := self._text(item)):
                        key, said = ids.next(role, text), self.time(time)
                        thread = self.titled(project)
                        lines.append(ImportedMessage(chat, thread, key, said, role, role, text))
                elif reason := next((x for word, x in _NOT_SAID.items() if word in kind), None):
                    self.skipped[reason] += 1
                elif kind:
                    self.leave_out_unknown(self.file.path.name, kind)
        if "subagent" in str(about.get("source")).lower():
            self.skipped[SUBAGENTS] += len(lines)
        else:
            yield from lines

    def _text(self, item: dict[str, Any]) -> str:
        blocks = content = item["content"]
        if keyword(item["role"]) == "user" and isinstance(content, list):
            blocks = [x for x in content if not _INJECTED.fullmatch((x.get("text") or "").strip())]
            self.skipped[SYSTEM] += len(content) - len(blocks)
        text = self.blocks_text(blocks).strip()
        if text.startswith(_EDITOR_CONTEXT) and _REQUEST in text:
            return text.partition(_REQUEST)[2].strip()
        return text

    def _roll_back(self, lines: list[ImportedMessage], turns: int) -> None:
        while lines and turns > 0:
            self.skipped[BRANCHES] += 1
            if lines.pop().role == "user":
                turns -= 1
