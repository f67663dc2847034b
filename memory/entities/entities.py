"""`memory.entities`: finds, merges and splits entities, and keeps their graph up to date."""

import logging
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

from sqlalchemy import Connection, func, select

from ...config.errors import InputError, ModelError
from ...config.limits import storable
from ...config.paths import Home
from ...config.sections import Neo4jSettings
from ...models.encoders import Embedder
from ...record.database import Record
from ...record.items import Item, load_items, parse_id
from ..background_model import Ask
from . import judging, labels, links, merging, owner, regrouping, scanning, tables
from .graph import RecordGraph, count_ties
from .labels import Entity, Label, load_entities
from .names import fold
from .neo4j_graph import Neo4jDown, Neo4jGraph, Neo4jProjection
from .regrouping import Regrouping
from .scanning import linked_labels
from .tables import log_changes, mentions

log = logging.getLogger(__name__)

_SHOWN_TIES = 10
_RETRY_EMBEDDER_SECONDS = 60
# Counted a label at a time, which is a range of an index and needs no sorting.
_USES = select(func.count()).where(mentions.c.label_id == tables.labels.c.id).scalar_subquery()
_BY_MENTIONS = (
    select(tables.labels.c.entity_id)
    .group_by(tables.labels.c.entity_id)
    .order_by(func.sum(_USES).desc(), tables.labels.c.entity_id)
)


@dataclass(frozen=True)
class Tie:
    entity: Entity
    strength: int
    """How many independent sources name the two together."""


@dataclass(frozen=True)
class Overview:
    entity: Entity
    mentions: int
    ties: list[Tie]
    newest: list[Item]


class Entities:
    """One agent's entities. The owner's merges and splits stand against any rule or model."""

    def __init__(
        self, record: Record, home: Home, embedder: Embedder, settings: Neo4jSettings
    ) -> None:
        self._record, self._embedder = record, embedder
        self._embedded = RecordGraph(record)
        self._projection = Neo4jProjection(record, home, settings) if settings.uri else None
        self._embed_after = 0.0
        self._reported = ""

    def graph(self) -> RecordGraph | Neo4jGraph:
        """Neo4j if it is set and up to date, else the record's graph. Raises if Neo4j is down."""
        if self._projection and self._projection.backlog() == 0:
            return self._projection.graph
        return self._embedded

    def is_behind(self) -> bool:
        with self._record.read() as db:
            if scanning.backlog(db):
                return True
            if self._may_embed() and merging.unembedded(db, self._embedder.space, 1):
                return True
        return bool(self._projection and self._projection.is_behind())

    def steps(self) -> Iterator[tuple[int, int]]:
        """Catch up in short steps, yielding how many items are done and the total.

        What needs a missing embedder or Neo4j is left for later, and is no error.
        """
        with self._record.read() as db:
            done, total = 0, scanning.backlog(db)
        while done < total:
            yield done, total
            with self._record.write() as db:
                # Nothing is left if another process has done the rest.
                done += scanning.scan_next(db) or total
        yield total, total
        try:
            compare = partial(merging.merge_translations, self._record, self._embedder)
            while self._may_embed() and compare(lambda: self._unrelated):
                yield total, total
        except ModelError:  # The indexer reports it.
            self._embed_after = time.monotonic() + _RETRY_EMBEDDER_SECONDS
        try:
            if self._projection:
                for _ in self._projection.steps():
                    yield total, total
            self._reported = ""
        except Neo4jDown as error:
            if str(error) != self._reported:
                log.warning("%s The graph will catch up when it is back.", error)
            self._reported = str(error)

    def rebuild(self) -> None:
        """Make anew what is derived from the graph. Merges and splits are kept."""
        with self._record.write() as db:
            labels.rebuild_keys(db)
        if self._projection:
            self._projection.mark_stale()
        for _ in self.steps():
            pass

    def drop_projection(self) -> None:
        """Delete this home's part of Neo4j, before the home itself is deleted."""
        if self._projection:
            self._projection.drop()

    @cached_property
    def _unrelated(self) -> float:
        return merging.similarity_of_unrelated_words(self._embedder)

    def close(self) -> None:
        if self._projection:
            self._projection.close()

    def find(self, name: str) -> list[Entity]:
        """The entities that go by this name, in any spelling, or have this id, such as e12."""
        with self._record.read() as db:
            ids = scanning.find_by_name(db, storable(name))
            found = load_entities(db, ids)
        return [found[entity_id] for entity_id in ids]

    def get(self, name: str) -> Entity:
        """The one entity that `find` finds."""
        found = self.find(name)
        if not found:
            raise InputError(f"Nothing is called {name!r}. See `everthread entities list`.")
        if len(found) > 1:
            choices = ", ".join(f"e{each.id} {each.full_name}" for each in found[:10])
            raise InputError(f"{name!r} could be {choices}. Give its id.")
        return found[0]

    def all(self, limit: int | None = None) -> list[Entity]:
        """The entities, most mentioned first."""
        return self.search("", limit)

    def search(self, part: str, limit: int | None = None, offset: int = 0) -> list[Entity]:
        """Those that `find` finds, then those with `part` in a name, most mentioned first."""
        part = fold(" ".join(part.split()))
        with self._record.read() as db:
            ids = db.scalars(_BY_MENTIONS).all()
            if part:
                named = db.execute(select(*tables.labels.c["entity_id", "name", "qualifier"]))
                holding = {key for key, *words in named if part in fold(" ".join(words))}
                exact = scanning.find_by_name(db, storable(part))
                ids = [*dict.fromkeys([*exact, *filter(holding.__contains__, ids)])]
            ids = ids[offset:][:limit]
            found = load_entities(db, ids)
        return [found[each] for each in ids]

    def overview(self, name: str, limit: int = 10) -> Overview:
        entity = self.get(name)
        with self._record.read() as db:
            ids = links.items_of(db, entity.id)
            if owner.is_owner(db, entity.id):
                ids = list(dict.fromkeys([*ids, *owner.fact_ids(db)]))
            ties = count_ties(db, links.named_with(db, entity.id), [entity.id])
            strongest = dict(ties.most_common(_SHOWN_TIES))
            others, newest = load_entities(db, strongest), load_items(db, ids[-limit:])
        shown = [Tie(others[key], count) for key, count in strongest.items()]
        return Overview(entity, len(ids), shown, [newest[key] for key in ids[-limit:]])

    def merge(self, one: str, other: str) -> Entity:
        ids = self.get(one).id, self.get(other).id
        with self._record.write() as db, regrouping.recording(db, "merge"):
            ours, theirs = (labels.of_same_entities(db, [each]) for each in ids)
            if ours == theirs:
                raise InputError(f"Both are e{ours[0].entity_id} already.")
            merging.retract(db, merging.decisions_across(db, ours, theirs))
            # Anchored at the fullest names, since a short one may yet prove to be someone else's.
            first, second = (max(side, key=_fullness) for side in (ours, theirs))
            merging.decide(db, first.id, second.id, True, "owner", None)
            merging.reconsider(db, ours + theirs)
            return load_entities(db, ids)[ids[0]]

    def split(
        self, entity: str, names: Collection[str] = (), items: Collection[str | int] = ()
    ) -> list[Entity]:
        """Take some names, or some items, out of an entity. Returns the rest of it, then them."""
        if bool(names) == bool(items):
            raise InputError("Give either the names or the items that are someone else's.")
        entity_id = self.get(entity).id
        with self._record.write() as db, regrouping.recording(db, "split") as before:
            if names:
                ids = _split_names(db, entity_id, names)
            else:
                ids = _split_items(db, entity_id, [parse_id(each) for each in items], before)
            parts = load_entities(db, ids)
        return [parts[each] for each in ids]

    def last_change(self, entity: str) -> Regrouping | None:
        """The owner's newest merge or split of this entity that can be undone."""
        entity_id = self.get(entity).id
        with self._record.read() as db:
            group = labels.of_same_entities(db, [entity_id])
            return regrouping.latest(db, {label.id for label in group})

    def undo(self, number: int) -> None:
        """Take back the merge or split with this number, which `last_change` gives."""
        with self._record.write() as db:
            regrouping.undo(db, number)

    def has_close_calls(self) -> bool:
        with self._record.read() as db:
            return bool(merging.close_calls(db, 1))

    async def judge(self, ask: Ask, run_id: int | None = None) -> None:
        """Put the close calls to a model. Those that it fails to answer stay queued."""
        await judging.judge(self._record, ask, run_id)

    def _may_embed(self) -> bool:
        return time.monotonic() >= self._embed_after


def _split_names(db: Connection, entity_id: int, names: Collection[str]) -> tuple[int, int]:
    """Take these names, in all their cases, out of the entity. Returns a label of each part."""
    group = labels.of_same_entities(db, [entity_id])
    leaving: list[Label] = []
    for name in names:
        if not (found := [label for label in group if _is_called(label, name)]):
            known = ", ".join(dict.fromkeys(label.name for label in group))
            raise InputError(f"e{entity_id} has no name {name!r}. Its names are {known}.")
        leaving += found
    return _separate(db, [label for label in group if label not in leaving], leaving)


def _split_items(
    db: Connection, entity_id: int, item_ids: Collection[int], before: set[merging.Decision]
) -> tuple[int, int]:
    """Say that these items are about another of the same name. Returns a label of each part.

    Each label that is copied for them is noted in `before` as one with its original.
    """
    group, linked = labels.of_same_entities(db, [entity_id]), linked_labels(db, item_ids)
    for item_id in item_ids:
        if not set(linked[item_id]) & set(group):
            raise InputError(f"Item {item_id} does not mention e{entity_id}.")
    staying, leaving = list[Label](), list[Label]()
    moved = mentions.c.item_id.in_(item_ids)
    for label in group:
        its = mentions.c.label_id == label.id
        if not db.scalar(select(mentions.c.item_id).where(its, ~moved).limit(1)):
            leaving.append(label)
            continue
        staying.append(label)
        if any(label in found for found in linked.values()):
            leaving.append(labels.create(db, label))
            before.add(merging.Decision(label.id, leaving[-1].id, True, "name", None))
            db.execute(mentions.update().where(its, moved).values(label_id=leaving[-1].id))
    log_changes(db, "item_id", item_ids)
    return _separate(db, staying, leaving)


def _separate(db: Connection, staying: list[Label], leaving: list[Label]) -> tuple[int, int]:
    if not staying:
        raise InputError("That is all of the entity, so there is nothing to split it from.")
    merging.retract(db, merging.decisions_across(db, staying, leaving))
    for one, other in product(staying, leaving):
        merging.decide(db, one.id, other.id, False, "owner", None)
    for side in (staying, leaving):  # What was joined through the other side stays together.
        for label in side[1:]:
            merging.join(db, side[0].id, label.id, "owner", None)
    return staying[0].id, leaving[0].id


def _is_called(label: Label, name: str) -> bool:
    if fold(name) in (fold(label.name), fold(f"{label.name} ({label.qualifier})")):
        return True
    words, asked = label.parsed.words, fold(name).split()
    return len(words) == len(asked) and all(
        text in word.forms for word, text in zip(words, asked, strict=True)
    )


def _fullness(label: Label) -> tuple[int, int]:
    return len(label.parsed.words), len(label.qualifier)
