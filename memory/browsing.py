"""`memory.browse`: facts, people and sources in pages, each as quick after years as at first."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import PurePath
from typing import Generic, TypeVar

from sqlalchemy import ColumnElement, Connection, Select, func, select

from ..config.errors import InputError
from ..record import set_aside
from ..record.database import Record
from ..record.items import derived_from, load_items, parse_id
from ..record.schema import facts, items, threads
from .documents.tables import documents, passages
from .entities import labels, links, owner
from .entities.entities import Entities, Tie
from .entities.graph import count_ties
from .entities.labels import Entity
from .entities.tables import mentions
from .facts.facts import holds_now
from .facts.tables import portraits
from .past.filters import read_period
from .search.hits import Hit, as_hits

T = TypeVar("T")

PAGE_ROWS = 20
_TIES = 8
_MENTIONS_FOR_TIES = 100
_CITATION = re.compile(r" ?\[#\d+(?:, #\d+)*\]")
_FACTS = select(facts.c.item_id).join(items, items.c.id == facts.c.item_id)
_first = items.alias()
_BEGINS_WITH_AN_IMPORT = (
    select(_first.c.id)
    .where(_first.c.thread_id == threads.c.id, _first.c.position == 1)
    .where(_first.c.fingerprint.is_not(None))
    .exists()
)


@dataclass(frozen=True)
class Paged(Generic[T]):
    """One page of a list."""

    rows: list[T]
    offset: int
    has_more: bool

    @classmethod
    def of(cls, rows: Sequence[T], offset: int) -> "Paged[T]":
        """From the rows at `offset` and after, of which one more than a page is enough."""
        return cls(list(rows[:PAGE_ROWS]), offset, len(rows) > PAGE_ROWS)

    @property
    def previous_offset(self) -> int | None:
        return max(self.offset - PAGE_ROWS, 0) if self.offset else None

    @property
    def next_offset(self) -> int | None:
        return self.offset + PAGE_ROWS if self.has_more else None


@dataclass(frozen=True)
class EntitySummary:
    """A person, place or thing, with what is known of it in a few sentences."""

    entity: Entity
    portrait: str
    """Empty until two facts about it hold, and a model has summed them up."""


@dataclass(frozen=True)
class EntityPage(EntitySummary):
    """All that is known of an entity."""

    facts: Paged[Hit]
    """Ended ones too, the latest to begin first."""
    mentions: Paged[Hit]
    """The other texts that name it or that it wrote, the newest first."""
    ties: list[Tie]
    """Who is named with it lately."""


@dataclass(frozen=True)
class ImportedChat:
    """A thread that was imported."""

    thread: str
    messages: int
    last_time: datetime


@dataclass(frozen=True)
class ImportedDocument:
    """A file that was imported, in its newest version."""

    path: str
    passages: int
    first_id: int
    time: datetime

    @property
    def name(self) -> str:
        return PurePath(self.path).name


class Browsing:
    """Lists what is remembered, for the owner to read through."""

    def __init__(self, record: Record, entities: Entities, zone: tzinfo) -> None:
        self._record, self._entities, self._zone = record, entities, zone

    def facts(
        self, offset: int = 0, *, past: bool = False, as_of: datetime | str = ""
    ) -> Paged[Hit]:
        """The facts that hold, or held at the end of `as_of`, the most recently learned first."""
        query = _FACTS if past else _FACTS.where(holds_now())
        if as_of:
            moment = read_period("As of", as_of, self._zone)[1]
            not_ended = facts.c.valid_to.is_(None) | (facts.c.valid_to > moment)
            query = _FACTS.where(items.c.time <= moment, not_ended)
        with self._record.read() as db:
            return self._hits(db, query.order_by(facts.c.item_id.desc()), offset)

    def removed_facts(self, limit: int = 100) -> list[Hit]:
        """Those that `memory.restore` can bring back."""
        with self._record.read() as db:
            return as_hits(db, set_aside.removed(db, "fact", limit), self._zone)

    def entities(self, part: str = "", offset: int = 0) -> Paged[EntitySummary]:
        """All, or those with `part` in a name, the most mentioned first."""
        found = self._entities.search(part, PAGE_ROWS + 1, max(offset, 0))
        with self._record.read() as db:
            written = _portraits(db, [each.id for each in found])
        return Paged.of([EntitySummary(each, written.get(each.id, "")) for each in found], offset)

    def entity(self, name: str, facts_offset: int = 0, mentions_offset: int = 0) -> EntityPage:
        entity = self._entities.get(name)
        with self._record.read() as db:
            named = mentions.c.label_id.in_([e.id for e in labels.of_entities(db, [entity.id])])
            newest = select(mentions.c.item_id, mentions.c.time).where(named).distinct()
            newest = newest.order_by(mentions.c.time.desc(), mentions.c.item_id.desc())
            is_fact = select(facts).where(facts.c.item_id == mentions.c.item_id).exists()
            about = newest.where(is_fact)
            if owner.is_owner(db, entity.id):  # Facts call them "the owner".
                own = items.c.id.in_([*owner.fact_ids(db), *db.scalars(about)])
                about = _FACTS.where(own).order_by(items.c.time.desc(), items.c.id.desc())
            is_portrait = mentions.c.item_id.in_(select(portraits.c.item_id))
            return EntityPage(
                entity,
                _portraits(db, [entity.id]).get(entity.id, ""),
                self._hits(db, about, facts_offset),
                self._hits(db, newest.where(~is_fact, ~is_portrait), mentions_offset),
                _ties(db, entity, db.scalars(newest.limit(_MENTIONS_FOR_TIES)).all()),
            )

    def chats(self, part: str = "", offset: int = 0) -> Paged[ImportedChat]:
        """The imported threads with `part` in their name, the latest to be imported first."""
        query = (
            select(threads.c.name, items.c.position, items.c.time)
            .join(items, items.c.id == threads.c.head_id)
            .where(_BEGINS_WITH_AN_IMPORT)
            .where(_holds(threads.c.name, part))
            .order_by(threads.c.id.desc())
        )
        with self._record.read() as db:
            rows = db.execute(_page(query, offset)).all()
        found = [ImportedChat(name, count, at.astimezone(self._zone)) for name, count, at in rows]
        return Paged.of(found, offset)

    def documents(self, part: str = "", offset: int = 0) -> Paged[ImportedDocument]:
        """The imported files with `part` in their path, the latest to be imported first."""
        standing = select(func.count(), func.min(items.c.id), func.min(items.c.time))
        standing = standing.select_from(passages.join(items))
        standing = standing.where(items.c.text.is_not(None), ~items.c.replaced)
        own = standing.where(passages.c.document_id == documents.c.id)
        query = select(documents.c.id, documents.c.path).where(
            _holds(documents.c.path, part), own.with_only_columns(items.c.id).exists()
        )
        found = []
        with self._record.read() as db:
            for key, path in db.execute(_page(query.order_by(documents.c.id.desc()), offset)).all():
                count, first, at = db.execute(standing.where(passages.c.document_id == key)).one()
                found.append(ImportedDocument(path, count, first, at.astimezone(self._zone)))
        return Paged.of(found, offset)

    def message_behind(self, memory_id: str) -> str:
        """The id of the message that a memory was first made from, through any summaries."""
        with self._record.read() as db:
            ids = [parse_id(memory_id)]
            while ids:
                found = [each for each in load_items(db, ids).values() if each.text is not None]
                if said := [each.id for each in found if each.kind == "message"]:
                    return str(min(said))
                ids = [
                    key for own in derived_from(db, ids).values() for key in own if key < max(ids)
                ]
        raise InputError("It does not come from a conversation.")

    def _hits(self, db: Connection, ids: Select, offset: int) -> Paged[Hit]:
        return Paged.of(as_hits(db, db.scalars(_page(ids, offset)).all(), self._zone), offset)


def _page(query: Select, offset: int) -> Select:
    return query.offset(min(max(offset, 0), 10**9)).limit(PAGE_ROWS + 1)


def _holds(name: ColumnElement[str], part: str) -> ColumnElement[bool]:
    return name.icontains(part.strip(), autoescape=True)


def _portraits(db: Connection, entity_ids: list[int]) -> dict[int, str]:
    """The portraits that say anything, without their heading and their citations."""
    written = select(portraits.c.entity_id, items.c.text).join(
        items, items.c.id == portraits.c.item_id
    )
    rows = db.execute(
        written.where(portraits.c.entity_id.in_(entity_ids), items.c.space.is_not(None))
    )
    return {key: _CITATION.sub("", text.partition(": ")[2]) for key, text in rows}


def _ties(db: Connection, entity: Entity, item_ids: Sequence[int]) -> list[Tie]:
    strongest = dict(
        count_ties(db, links.entities_of(db, item_ids), [entity.id]).most_common(_TIES)
    )
    others = labels.load_entities(db, strongest)
    return [Tie(others[key], count) for key, count in strongest.items()]
