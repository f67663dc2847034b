"""What each recent request was made of. A stored trace holds sizes and hashes, never text.

The texts of the last few requests are kept in this process's memory, until anything is erased.
"""

import hashlib
import json
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import bindparam, select

from ..models.chat import Request, Usage, Wire
from ..models.tokens import count_tokens
from .database import Record
from .details import MessageDetail
from .items import load_item
from .schema import traces
from .withdrawal import erasures_so_far

KEPT_TURNS = 50
KEPT_TEXTS = 20

_OF_THREAD = select(traces).where(traces.c.thread_id == bindparam("thread"))
_NEWEST = _OF_THREAD.order_by(traces.c.message_id.desc()).limit(1).offset(bindparam("skip"))


@dataclass(frozen=True)
class RequestTrace:
    sections: dict[str, int]
    """Estimated tokens in each section of the prompt, in order."""
    tokens: int
    reused_tokens: int
    """How many of them start the request exactly as they started the thread's last one."""
    usage: Usage
    """The provider's own counts."""

    @property
    def reused_share(self) -> float:
        return self.reused_tokens / self.tokens


@dataclass(frozen=True)
class TurnTrace:
    message_id: str
    requests: list[RequestTrace]
    failed_arms: list[str]
    """The search arms that recall had to do without."""


@dataclass(frozen=True)
class PromptPart:
    """One message of a request, or its list of tools."""

    role: str
    """`system`, `user`, `assistant`, `tool` or `tools`."""
    text: str


@dataclass(frozen=True)
class _SentRequest:
    """A request without its images."""

    message_id: int
    number: int
    erasures: int
    """How many there had been before it was written."""
    messages: list[Wire]
    tools: Sequence[Wire]


class Traces:
    """The traces of each thread's recent turns."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._sent = deque[_SentRequest](maxlen=KEPT_TEXTS)

    def add(
        self,
        thread_id: int,
        message_id: int,
        sections: Sequence[tuple[str, str]],
        usage: Usage,
        failed_arms: Sequence[str],
        sent: Request,
        erasures: int,
    ) -> None:
        """Note one request, with its sections' names and texts, and the erasures before it."""
        sizes = {name: count_tokens(text) for name, text in sections if text}
        whole = memoryview(b"".join(encoded := [text.encode() for _, text in sections if text]))
        # A mark is a length of the request's start, its tokens and its hash.
        marks, length, tokens, running = [], 0, 0, hashlib.sha256()
        for text, size in zip(encoded, sizes.values(), strict=True):
            running.update(text)
            length, tokens = length + len(text), tokens + size
            marks.append([length, tokens, running.hexdigest()[:12]])
        with self._record.write(durable=False) as db:
            last = db.execute(_NEWEST, {"thread": thread_id, "skip": 0}).first()
            unchanged = (
                tokens
                for length, tokens, digest in reversed(last.requests[-1]["marks"] if last else [])
                if hashlib.sha256(whole[:length]).hexdigest()[:12] == digest
            )
            request = {
                "sections": sizes,
                "marks": marks,
                "reused": next(unchanged, 0),
                "usage": asdict(usage),
                "failed_arms": list(failed_arms),
            }
            # A turn that waited for an approval is no longer the thread's last.
            this = traces.c.message_id == message_id
            has_begun = last and last.message_id >= message_id
            own = db.execute(select(traces).where(this)).first() if has_begun else None
            if erasures == erasures_so_far(db):
                number, messages = len(own.requests) if own else 0, [*map(_as_text, sent.messages)]
                self._sent.append(_SentRequest(message_id, number, erasures, messages, sent.tools))
            if own:
                db.execute(traces.update().where(this).values(requests=[*own.requests, request]))
            else:
                row = {"message_id": message_id, "thread_id": thread_id, "requests": [request]}
                db.execute(traces.insert(), row)
                if old := db.execute(_NEWEST, {"thread": thread_id, "skip": KEPT_TURNS}).first():
                    db.execute(traces.delete().where(traces.c.message_id == old.message_id))

    def text_of(self, message_id: int | str, number: int = 0) -> list[PromptPart]:
        """A turn's request as it was sent, counting from 0. Empty if it is no longer kept."""
        with self._record.read() as db:
            wanted = int(message_id), number, erasures_so_far(db)
        for sent in reversed([*self._sent]):
            if (sent.message_id, sent.number, sent.erasures) == wanted:
                tools = [PromptPart("tools", _as_json(sent.tools))] if sent.tools else []
                return [*tools, *map(_part, sent.messages)]
        return []

    def drop_texts(self) -> None:
        self._sent.clear()

    def of_turn(self, thread_id: int, message_id: int | None = None) -> TurnTrace | None:
        """The trace of the turn that holds this message; by default, of the thread's last turn."""
        query = _NEWEST
        with self._record.read() as db:
            if message_id:
                message = load_item(db, message_id)
                began = message.parent_id if message.role == "assistant" else message.id
                began = MessageDetail.of(message.detail).run or began
                query = select(traces).where(traces.c.message_id == began)
            row = db.execute(query, {"thread": thread_id, "skip": 0}).first()
        if row is None:
            return None
        return TurnTrace(
            str(row.message_id),
            [
                RequestTrace(
                    each["sections"], each["marks"][-1][1], each["reused"], Usage(**each["usage"])
                )
                for each in row.requests
            ],
            row.requests[0]["failed_arms"],
        )


def _as_text(message: Wire) -> Wire:
    if not isinstance(parts := message.get("content"), list):
        return message
    return {**message, "content": "\n".join(part.get("text", "[image]") for part in parts)}


def _part(message: Wire) -> PromptPart:
    calls = (_as_json(call["function"]) for call in message.get("tool_calls") or ())
    return PromptPart(message["role"], "\n".join(filter(None, [message.get("content"), *calls])))


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=1)
