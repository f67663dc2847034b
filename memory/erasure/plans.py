"""What `forget` would erase, worked out before anything is touched."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo

from sqlalchemy import Connection, select

from ...config.errors import InputError
from ..documents.library import passages_of
from ..entities import links
from ..entities.entities import Entities
from ..explaining import as_hits
from ..record.database import Record
from ..record.items import is_entity_id, load_item, parse_id
from ..record.schema import items
from ..search.hits import Hit
from ..storing import LAST_ID
from ..threads import Threads
from .reach import matching, reach_of

_SHORTEST_NEEDLE = 2


@dataclass(frozen=True)
class Target:
    """What the owner wants forgotten. Any of these may be given together."""

    ids: Sequence[str] = ()
    matching: str | None = None
    entity: str | None = None
    thread: str | None = None
    document: str | None = None
    keep: Sequence[str] = ()
    """Ids of items that only seem to quote it, and are to stay."""

    @property
    def entities(self) -> list[str]:
        return [*filter(is_entity_id, self.ids), *filter(None, [self.entity])]


@dataclass(frozen=True)
class Preview:
    items: list[Hit]
    """All that will be erased: what was named, its sources, and what was made of or quotes it."""
    personality_lines: list[str]
    roots: list[int] = field(repr=False)
    last_id: int = field(repr=False)
    """The newest item at the time."""
    thread_id: int | None = field(default=None, repr=False)
    target: Target | None = field(default=None, repr=False)
    clones: "dict[str, Preview]" = field(default_factory=dict)
    """What a matching text finds in each agent that was cloned from this one."""
    copies: dict[str, str] = field(default_factory=dict)
    """What will be erased outside the record: a key that holds no text, and a line to show."""
    notes: list[str] = field(default_factory=list)
    """What the owner must know, such as a copy that is out of reach."""

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(hit.kind for hit in self.items))

    def __bool__(self) -> bool:
        return any((self.items, self.personality_lines, self.thread_id, self.clones, self.copies))


def preview(
    record: Record, threads: Threads, entities: Entities, target: Target, zone: tzinfo
) -> Preview:
    if target.matching is not None and len(target.matching.strip()) < _SHORTEST_NEEDLE:
        raise InputError(f"The text to forget must have at least {_SHORTEST_NEEDLE} characters.")
    if not (target.ids or target.matching or target.entity or target.thread or target.document):
        raise InputError("Say what to forget: ids, --matching, --entity, --thread or --document.")
    entity_ids = [entities.get(name).id for name in target.entities]
    thread = threads.get(target.thread) if target.thread else None
    with record.read() as db:
        named = {load_item(db, parse_id(each)).id for each in target.ids if not is_entity_id(each)}
        named.update(key for entity_id in entity_ids for key in links.items_of(db, entity_id))
        if target.document:
            named.update(passages_of(db, target.document))
        if thread:
            # Not what a fork inherited: that belongs to the thread it was said in.
            named.update(
                db.scalars(
                    select(items.c.id).where(items.c.thread_id == thread.id, items.c.position > 0)
                )
            )
        plan = preview_of(
            db, named, zone, target.matching, [parse_id(each) for each in target.keep]
        )
    return replace(plan, thread_id=thread.id if thread else None, target=target)


def preview_of(
    db: Connection,
    named: set[int],
    zone: tzinfo,
    needle: str | None = None,
    keep: Sequence[int] = (),
) -> Preview:
    reaches = [reach_of(db, named, None, keep)] if named else []
    if needle:
        reaches.append(reach_of(db, matching(db, needle), needle, keep))
    return Preview(
        as_hits(db, sorted({key for each in reaches for key in each.items}), zone),
        sorted({line for each in reaches for line in each.personality_lines}),
        sorted({key for each in reaches for key in each.roots}),
        db.execute(LAST_ID).scalar_one(),
    )
