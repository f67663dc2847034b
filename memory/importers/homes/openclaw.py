"""Reads OpenClaw's conversations: an agent's SQLite store, its archives and older transcripts."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ....record.items import Role
from ..base import BRANCHES, SUBAGENTS, SYSTEM, ImportedMessage, Importer, abandoned, keyword, label
from ..json_stream import JsonStream
from .stores import Database, compressed_records, database

DELETED = "deleted conversations"

# The program puts these around the user's words.
_CONTEXT = re.compile(
    r"^[^\n]*(?:⟦openclaw:ctx⟧|\(untrusted[^()\n]*\):)\n"
    r"(?:```json\n.*?(?:\n```$|\Z)|.*?(?:\n\n|\Z))"
    r"|<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>.*?(?:<<<END_OPENCLAW_INTERNAL_CONTEXT>>>|\Z)"
    r"|^(?:Context:\n)?<active_memory_plugin>.*?(?:</active_memory_plugin>|\Z)"
    r"|^\[message_id: [^\]\n]+\]$|^System: \[\d{4}-\d\d-\d\d [^\n]*",
    re.DOTALL | re.MULTILINE,
)
_LAST_CONTEXT = re.compile(r"^Context: ⟦openclaw:ctx⟧$", re.MULTILINE)
_ENVELOPE = re.compile(r"\[[A-Z][^\]\n]{0,200} \d{4}-\d\d-\d\d[ T]\d\d:\d\d[^\]\n]{0,20}\] ")
_AUTOMATIC = (
    "Read HEARTBEAT.md if it exists",
    "[OpenClaw heartbeat poll]",
    "[cron:",
    "Pre-compaction memory flush",
    "A new session was started via",
)
_GROUP = re.compile(r'"(is_group_chat": true|group_subject":)')
_SENDER = re.compile(r'"(?:name|sender)": "([^"\n]+)"')
_DIRECTIVE = re.compile(r"\[\[\s?(reply_to[^\]\n]{0,80}|audio_as_voice)\]\]")


class OpenClaw(Importer):
    """One transcript in an agent's sessions/."""

    format = "OpenClaw"

    @classmethod
    def recognizes_json(cls, fields: Mapping[str, Any]) -> bool:
        return fields.get("type") == "session" and {"id", "timestamp"} <= fields.keys()

    def read(self) -> Iterator[ImportedMessage]:
        path = self.file.path
        session = path.name.partition(".")[0]
        if path.suffix == ".zst":
            with self.file.open() as stream:
                yield from self.lines(session, compressed_records(stream, self.file.size, path))
        else:
            with self.json() as stream:
                yield from self.lines(session, stream.records())

    def lines(
        self, session: str, events: Iterable[dict[str, Any]], key: str = "", title: str = ""
    ) -> Iterator[ImportedMessage]:
        """One session's messages. Its key, such as agent:main:main, says who was in it."""
        lines: dict[str, ImportedMessage] = {}
        parents: dict[str, str | None] = {}
        for number, event in enumerate(events):
            if "kind" in event and "type" not in event:  # A row of a cold archive.
                session = event.get("sessionId", session)
                event = json.loads(event["row"]["event_json"]) if event["kind"] == "event" else {}
            own_id = label(event.get("id") or number)
            parents[own_id] = event.get("parentId")
            if (kind := keyword(event.get("type", ""))) == "session":
                session = event["id"]
            elif kind != "message" and "message" in event:
                self.leave_out_unknown(self.file.path.name, kind)
            elif kind in ("compaction", "branch_summary", "custom_message"):
                self.skipped[SYSTEM] += 1
            elif kind == "message" and (said := self._said(event["message"], key)):
                time = self.time(event.get("timestamp") or event["message"]["timestamp"])
                lines[own_id] = ImportedMessage(label(session), "", own_id, time, *said)
        gone = abandoned(parents, lines).intersection(lines)
        self.skipped[BRANCHES] += len(gone)
        began = next((f"{line.time:%Y-%m-%d}" for line in lines.values()), "")
        for own_id, line in lines.items():
            if own_id not in gone:
                line.thread = self.titled(title or began)
                yield line

    def _said(self, message: dict[str, Any], key: str) -> tuple[str, Role, str] | None:
        """The speaker, role and words, if it is a message of a person's or an answer to one."""
        if not (role := self.role_of(message["role"], self.file.path.name)):
            return None
        if ":subagent:" in key:
            self.skipped[SUBAGENTS] += 1
            return None
        if not (written := self.blocks_text(message.get("content")).strip()):
            return None
        if role == "assistant":
            text = _DIRECTIVE.sub("", written).strip()
            is_said = text not in ("HEARTBEAT_OK", "NO_REPLY")
        else:
            text = _CONTEXT.sub("", _LAST_CONTEXT.split(written)[0]).strip()
            text = text[found.end() :] if (found := _ENVELOPE.match(text)) else text
            is_human = (message.get("provenance") or {}).get("kind") in (None, "external_user")
            is_hook = ":hook:" in key or "<<<EXTERNAL_UNTRUSTED_CONTENT" in text
            is_said = text and is_human and not (is_hook or text.startswith(_AUTOMATIC))
        if not is_said:
            self.skipped[SYSTEM] += 1
            return None
        if role == "assistant":
            return role, role, text
        return *self._sender(message.get("__openclaw") or {}, written, key), text

    def _sender(self, about: dict[str, Any], written: str, key: str) -> tuple[str, Role]:
        context = "".join(_CONTEXT.findall(written))
        in_group = ":group:" in key or ":channel:" in key or _GROUP.search(context)
        named = _SENDER.findall(context)
        name = label(about.get("senderName") or "".join(named[-1:])) or "someone"
        if about.get("senderIsOwner", not in_group) or self.options.is_me(name):
            return "user", "user"
        return name, "other"


class OpenClawStore(OpenClaw):
    """openclaw-agent.sqlite. Its tables of keys and logins are never queried."""

    def read(self) -> Iterator[ImportedMessage]:
        with database(self, "transcript_events") as db:
            table = "session_windows" if "session_windows" in db.tables else "sessions"
            for each in db.rows(table, "ORDER BY created_at"):
                session, key = each["session_id"], each["session_key"]
                title = each.get("display_name") or ""
                yield from self.lines(session, self._events(db, session), key, title)
            for each in db.rows("session_transcript_archives", "ORDER BY created_at"):
                if each["reason"] == "deleted":
                    self.leave_out(each["archive_name"], DELETED)
                    continue
                events = self._records(each["archive_blob"], each["encoding"] == "zstd")
                yield from self.lines(each["session_id"], events, each["session_key"])

    def _events(self, db: Database, session: str) -> Iterator[dict[str, Any]]:
        own, path = "WHERE session_id = ?", self.file.path
        for each in db.rows("session_transcript_cold_archives", own, session):
            name = each["archive_name"]
            if each["archive_blob"]:
                yield from self._records(each["archive_blob"], True)
            elif file := self.beside.get(path.parent.parent / "sessions" / "cold" / name):
                with file.open() as stream:
                    yield from compressed_records(stream, file.size, file.path)
            else:
                self.leave_out(name, "archived conversations", "is not in sessions/cold")
        for each in db.rows("transcript_events", f"{own} ORDER BY seq", session):
            if each["event_json"] is None:
                yield from self._records(each["event_zstd"], True)
            else:
                yield json.loads(each["event_json"])

    def _records(self, data: bytes, is_compressed: bool) -> Iterator[Any]:
        if is_compressed:
            return compressed_records(io.BytesIO(data), len(data), self.file.path)
        return JsonStream(io.StringIO(data.decode()), self.file.path).records()
