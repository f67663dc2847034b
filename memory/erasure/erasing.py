"""Carries a preview out. The intent is stored first, so that a crash only delays it."""

from collections.abc import Collection
from dataclasses import dataclass, field

from pydantic import TypeAdapter
from sqlalchemy import JSON, Column, Connection, Integer, Table, select

from ...record import threads, withdrawal
from ...record.database import Record
from ...record.items import load_items
from ...record.schema import TRANSIENT, metadata
from ..documents.library import bar_sentences
from ..importers.storing import drop_title
from ..personalities import Personalities
from . import blanking
from .plans import Preview, seal_of
from .words import Span

# Erasures that were begun and are not finished.
erasures = Table(
    "erasures",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("intent", JSON, nullable=False),
    info=TRANSIENT,
)


COMPACT_JOB = "compact"


@dataclass(frozen=True)
class StoredBlank:
    """The places that an item loses, and a keyed hash of the text that they count in."""

    item_id: int
    spans: list[Span]
    seal: str


@dataclass(frozen=True)
class Intent:
    """A stored erasure: ids, places and keyed hashes only, since it outlives the texts."""

    items: list[int]
    roots: list[int]
    lines: list[str]
    thread_id: int | None
    copies: list[str] = field(default_factory=list)
    cuts: list[StoredBlank] = field(default_factory=list)
    spared: list[int] = field(default_factory=list)
    personality_names: list[str] = field(default_factory=list)
    renamed_threads: list[int] = field(default_factory=list)
    clones: "dict[str, Intent]" = field(default_factory=dict)

    @classmethod
    def of(cls, plan: Preview) -> "Intent":
        ids = [int(hit.id) for hit in plan.items]
        cuts = [StoredBlank(int(each.item.id), each.spans, each.seal) for each in plan.blanks]
        going = {*ids, *(cut.item_id for cut in cuts)}
        return cls(
            ids,
            sorted(going & plan.reach.roots),
            [plan.hashes[line] for line in plan.personality_lines],
            plan.thread[0] if plan.thread else None,
            [*plan.copies],
            cuts,
            sorted(plan.spared),
            [plan.hashes[name] for name in plan.personality_names],
            [*plan.thread_names],
            {name: cls.of(each) for name, each in plan.clones.items() if each},
        )

    def new_name(self, record: Record, personality: str) -> str:
        seal = seal_of(record, personality)
        return f"untitled-{seal[:6]}" if seal in self.personality_names else personality


def declare(record: Record, plan: Preview | Intent) -> None:
    """Store the intent, so that it is carried out even after a crash."""
    intent = plan if isinstance(plan, Intent) else Intent.of(plan)
    stored = TypeAdapter(Intent).dump_python(intent, mode="json")
    with record.write() as db:
        db.execute(erasures.insert(), {"intent": stored})


def unfinished(record: Record) -> dict[int, Intent]:
    with record.read() as db:
        rows = db.execute(select(erasures)).all()
    return {row.id: TypeAdapter(Intent).validate_python(row.intent) for row in rows}


def carry_out(record: Record, personalities: Personalities, intent: Intent) -> None:
    """Erase from the record and the personalities. Doing it again changes nothing."""
    if intent.lines:
        personalities.remove_lines(lambda line: seal_of(record, line) in intent.lines)
    if intent.personality_names:
        personalities.rename(lambda name: intent.new_name(record, name))
    with record.write() as db:
        found = load_items(db, [cut.item_id for cut in intent.cuts])
        # A record that was restored from a backup lacks the newest items.
        cuts = [c for c in intent.cuts if c.item_id in found]
        cuts = [c for c in cuts if seal_of(record, found[c.item_id].text or "") == c.seal]
        left = {c.item_id: blanking.blanked(found[c.item_id].text or "", c.spans) for c in cuts}
        bar_sentences(record, db, dict.fromkeys(intent.items, "") | left)
        for cut in cuts:
            blanking.blank(db, found[cut.item_id], cut.spans)
        withdrawal.erase(db, intent.items, intent.spared)
        for thread_id in intent.renamed_threads:
            drop_title(db, thread_id)
        if intent.thread_id:
            threads.remove_name(db, intent.thread_id)


def finish(record: Record, erasure_id: int) -> None:
    """Scrub the database, and then drop the intent."""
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
