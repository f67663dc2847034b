"""Reads a Claude Code transcript: one session, as JSON Lines."""

import re
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Any

from .base import BRANCHES, SUBAGENTS, SYSTEM, ImportedMessage, Importer, abandoned, label

# The program puts these into the user's turn; the user did not write them.
_INJECTED = re.compile(
    r"<(system-reminder|(?:local-)?command-[a-z]+|bash-[a-z]+|ide_[a-z_]+|task-notification"
    r"|teammate-message|user-prompt-submit-hook)\b[^<>]*>.*?(?:</\1>|\Z)"
    r"|^\[Request interrupted by user[a-z ]*\]",
    re.DOTALL,
)
_NOT_SAID = ("isMeta", "isCompactSummary", "isApiErrorMessage")


class ClaudeCode(Importer):
    format = "Claude Code"
    has_stable_chat_ids = False  # A resumed session may start a new file with a copy of the old.

    def read(self) -> Iterator[ImportedMessage]:
        lines: dict[str, ImportedMessage] = {}
        parents: dict[str, str | None] = {}
        title = project = session = ""
        with self.json() as stream:
            for event in stream.records():
                title = event.get("customTitle") or event.get("aiTitle") or title
                project = project or PureWindowsPath(event.get("cwd") or "").name
                session = event.get("sessionId") or session
                if "uuid" in event:
                    parents[event["uuid"]] = event.get("parentUuid")
                if not isinstance(event.get("message"), dict) or event["type"] == "progress":
                    continue
                role = self.role_of(event["type"], self.file.path.name)
                if role and (text := self._text(event, role)):
                    key, time = event["uuid"], self.time(event["timestamp"])
                    lines[key] = ImportedMessage("", "", label(key), time, role, role, text)
        gone = abandoned(parents, lines)
        self.skipped[BRANCHES] += len(gone.intersection(lines))
        for key, line in lines.items():
            if key not in gone:
                line.chat = label(session or self.file.path.stem)
                line.thread = self.titled(title or project)
                yield line

    def _text(self, event: dict[str, Any], role: str) -> str:
        if event.get("isSidechain"):
            self.skipped[SUBAGENTS] += 1
            return ""
        if any(map(event.get, _NOT_SAID)) or event["message"].get("model") == "<synthetic>":
            self.skipped[SYSTEM] += 1
            return ""
        text = self.blocks_text(event["message"]["content"])
        said = (_INJECTED.sub("", text) if role == "user" else text).strip()
        if text and not said:
            self.skipped[SYSTEM] += 1
        return said
