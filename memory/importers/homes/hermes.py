"""Reads the conversations of Hermes Agent: its state.db, and the transcripts that it once wrote."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from ....record.items import Role
from ..base import BRANCHES, SUBAGENTS, SYSTEM, TOOLS, ImportedMessage, Importer, TextIds, label
from .stores import database

_PARTS = "\0json:"
_SUMMARY = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]", "[PRIOR CONTEXT")
_SUMMARY_END = re.compile(r"--- END OF CONTEXT SUMMARY[^\n]*")
_SKILL = "[IMPORTANT: The user has invoked the "
_WITH_SKILL = re.compile(
    r"(?:alongside the skill invocation|\nUser instruction): (.*?)"
    r"(?:\n\n\[(?:Runtime note|Loaded as part)|\Z)",
    re.DOTALL,
)
# The program puts these before the user's words, or in their place.
_NOTES = re.compile(
    r"\A(?:\[(?:System|System note|Replying to[^:\n]*|IMPORTANT(?=: (?:Background process|MCP s"
    r"|You are running as|The [^\n]{1,80} skill))):.*?\](?:\n+|\Z)"
    r"|\[The user sent .*?\](?:\n+|\Z))+|\n\n\[System note:[^\]]{0,2000}\]\Z",
    re.DOTALL,
)
_SENDER = re.compile(r"\[([^\]\n]{1,80})\] ")
_UNATTENDED = {"subagent": SUBAGENTS, "tool": SUBAGENTS, "webhook": SYSTEM}


class Hermes(Importer):
    """One transcript in sessions/."""

    format = "Hermes"

    @classmethod
    def recognizes_json(cls, fields: Mapping[str, Any]) -> bool:
        return fields.get("role") == "session_meta" or {"session_id", "session_start"} <= {*fields}

    def read(self) -> Iterator[ImportedMessage]:
        session = {"id": self.file.path.stem}
        with self.json() as stream:
            messages = list(stream.records())
        if len(messages) == 1 and "messages" in (log := messages[0]):
            session = {"id": log["session_id"], "started_at": log.get("session_start")}
            session["source"], messages = log.get("platform"), log["messages"]
        yield from self.lines(session, messages, {})

    def lines(
        self,
        session: Mapping[str, Any],
        messages: Iterable[dict[str, Any]],
        said: dict[int, datetime],
    ) -> Iterator[ImportedMessage]:
        """One session's messages. `said` has when each earlier text was said, by its hash."""
        chat, ids, stamp = label(session["id"]), TextIds(), session.get("started_at")
        thread = self.titled(session.get("title") or session.get("display_name") or chat)
        lines, summaries = [], set[int]()
        for message in messages:
            stamp = message.get("timestamp") or stamp
            time, content = (
                self.time(stamp) if stamp else self.file.modified,
                message.get("content"),
            )
            if isinstance(content, str) and content.startswith(_SUMMARY):
                summaries.add(int(time.timestamp()))
            if message["role"] == "session_meta" or not (role := self._role(session, message)):
                continue
            if text := self._text(content, role):
                speaker = role
                if role == "user" and session.get("chat_type") not in (None, "", "dm"):
                    speaker, role, text = self._in_a_group(text)
                lines.append(
                    ImportedMessage(chat, thread, "", time, speaker, role, text, dated=bool(stamp))
                )
        for line in lines:
            # A compaction writes the messages that it keeps again, beside its summary.
            first, second = said.get(key := hash((line.role, line.text))), line.time.timestamp()
            is_beside = not summaries.isdisjoint(range(int(second) - 1, int(second) + 2))
            if first and summaries and (first == line.time or is_beside):
                self.skipped["copies made by compaction"] += 1
            else:
                said[key], line.id = line.time, ids.next(line.role, line.text)
                yield line

    def _role(self, session: Mapping[str, Any], message: dict[str, Any]) -> Role | None:
        if not (role := self.role_of(message["role"], f"session {session['id']}")):
            return None
        if message.get("tool_calls"):
            self.skipped[TOOLS] += 1
        reason = _UNATTENDED.get(session.get("source") or "")
        if message.get("active") == 0 and not message.get("compacted"):
            reason = BRANCHES
        elif session.get("source") == "cron" and role == "user":
            reason = SYSTEM
        if reason:
            self.skipped[reason] += 1
        return None if reason else role

    def _text(self, content: Any, role: Role) -> str:
        if isinstance(content, str) and content.startswith(_PARTS):
            content = json.loads(content.removeprefix(_PARTS))
        text = written = self.blocks_text(content).strip()
        if text.startswith(_SUMMARY):
            text = "".join(_SUMMARY_END.split(text, maxsplit=1)[1:]).strip()
        if role == "user" and text.startswith(_SKILL):
            text = "".join(_WITH_SKILL.findall(text)[-1:])
        elif role == "user":
            text = _NOTES.sub("", text)
        if written and not text.strip():
            self.skipped[SYSTEM] += 1
        return text.strip()

    def _in_a_group(self, text: str) -> tuple[str, Role, str]:
        """The speaker, role and words of a message that anyone in a group may have sent."""
        named = _SENDER.match(text)
        speaker = label(named[1] if named else "") or "someone"
        role = "user" if self.options.is_me(speaker) else "other"
        return speaker, role, text[named.end() if named else 0 :]


class HermesStore(Hermes):
    """state.db, which holds every session."""

    def read(self) -> Iterator[ImportedMessage]:
        said: dict[int, datetime] = {}
        with database(self, "messages") as db:
            for session in db.rows("sessions", "ORDER BY started_at"):
                messages = db.rows("messages", "WHERE session_id = ? ORDER BY id", session["id"])
                yield from self.lines(session, messages, said)
