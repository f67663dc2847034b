"""Carries a preview out. The intent is stored first, so that a crash only delays it."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field

from sqlalchemy import Connection, select

from .. import threads, withdrawal
from ..documents.library import bar_sentences
from ..personalities import Personalities
from ..record.database import Record
from ..record.items import load_items
from ..record.schema import erasures
from .plans import Preview

COMPACT_JOB = "compact"


@dataclass(frozen=True)
class Intent:
    """It holds ids and keyed hashes only, since it outlives the texts."""

    items: list[int]
    roots: list[int]
    lines: list[str]
    thread_id: int | None
    copies: list[str] = field(default_factory=list)


def declare(record: Record, plan: Preview) -> None:
    lines = [record.keyed_hash(line).hex() for line in plan.personality_lines]
    ids = [int(hit.id) for hit in plan.items]
    intent = Intent(ids, plan.roots, lines, plan.thread_id, [*plan.copies])
    with record.write() as db:
        db.execute(erasures.insert(), {"intent": asdict(intent)})


def unfinished(record: Record) -> dict[int, Intent]:
    with record.read() as db:
        return {row.id: Intent(**row.intent) for row in db.execute(select(erasures))}


def carry_out(record: Record, personalities: Personalities, intent: Intent) -> None:
    """Erase from the record and the personalities. Doing it again changes nothing."""
    if intent.lines:
        personalities.remove_lines(lambda line: record.keyed_hash(line).hex() in intent.lines)
    with record.write() as db:
        bar_sentences(record, db, intent.items)
        withdrawal.erase(db, intent.items)
        if intent.thread_id:
            threads.remove_name(db, intent.thread_id)


def settle(record: Record, erasure_id: int) -> None:
    record.scrub()
    with record.write() as db:
        db.execute(erasures.delete().where(erasures.c.id == erasure_id))


def copies_in(clone: Connection, original: Connection, ids: Collection[int]) -> set[int]:
    """Those of the items that a clone holds too. Later ids have been given to other texts there."""
    ours, theirs = load_items(original, ids), load_items(clone, ids)
    return {
        key
        for key, item in theirs.items()
        if item.text and (item.time, item.text) == (ours[key].time, ours[key].text)
    }
