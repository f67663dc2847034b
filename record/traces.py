"""What each recent request was made of. A trace holds sizes and hashes, never text."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import bindparam, select

from ..models.chat import Usage
from ..models.tokens import count_tokens
from .database import Record
from .details import MessageDetail
from .items import load_item
from .schema import traces

KEPT_TURNS = 50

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


class Traces:
    def __init__(self, record: Record) -> None:
        self._record = record

    def add(
        self,
        thread_id: int,
        message_id: int,
        sections: Sequence[tuple[str, str]],
        usage: Usage,
        failed_arms: Sequence[str],
    ) -> None:
        """Note one request, given as its sections' names and texts."""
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
            if has_begun and (own := db.execute(select(traces).where(this)).first()):
                db.execute(traces.update().where(this).values(requests=[*own.requests, request]))
            else:
                row = {"message_id": message_id, "thread_id": thread_id, "requests": [request]}
                db.execute(traces.insert(), row)
                if old := db.execute(_NEWEST, {"thread": thread_id, "skip": KEPT_TURNS}).first():
                    db.execute(traces.delete().where(traces.c.message_id == old.message_id))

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
