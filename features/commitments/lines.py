"""Commitments as lines of a prompt, which hold no untrusted words unless that is asked for."""

from sqlalchemy import Connection

from ...memory.quoting import as_one_line
from ...memory.secrets import redact
from ...record.items import derived_from, load_item, load_items
from .store import Commitment

_OCCASION_CHARS = 120


def full_line(commitment: Commitment, what: str | None = None) -> str:
    said = f"said {commitment.said:%Y-%m-%d}"
    return as_one_line(f"#{commitment.id} {what or commitment.what} ({said}, {commitment.status})")


def trusted_line(db: Connection, commitment: Commitment) -> str:
    """One with an untrusted wording is told by the owner's message that led to it."""
    if commitment.trusted:
        return full_line(commitment)
    wording_id = int(commitment.wording_id)
    for source in load_items(db, derived_from(db, [wording_id]).get(wording_id, ())).values():
        is_reply = source.role == "assistant" and source.parent_id
        asked = load_item(db, source.parent_id or 0) if is_reply else source
        if asked.role == "user" and asked.is_trusted and asked.text:
            words = redact(asked.text[: 4 * _OCCASION_CHARS])[:_OCCASION_CHARS]
            return full_line(commitment, f"A promise in reply to the owner's “{words}”")
    return full_line(commitment, "A promise")
