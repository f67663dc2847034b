"""Takes items, and all that was derived from them, out of recall or out of existence."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, select

from .index import keywords, vectors
from .record.database import get_property, in_batches, set_property
from .record.schema import items, log_parts, observations, sources, traces


def retire(db: Connection, message_ids: Collection[int]) -> None:
    """Keep the messages in the record, but in no history and no search."""
    for batch in in_batches(_withdraw(db, message_ids)):
        db.execute(items.update().where(items.c.id.in_(batch)).values(replaced=True))


def erase(db: Connection, message_ids: Collection[int]) -> None:
    """Leave only tombstones, which keep the tree whole and stop a repeated import."""
    for batch in in_batches(_withdraw(db, message_ids)):
        db.execute(
            items.update()
            .where(items.c.id.in_(batch))
            .values(text=None, detail=None, speaker=None, external_id=None, tokens=0)
        )
        db.execute(observations.delete().where(observations.c.item_id.in_(batch)))
        db.execute(traces.delete().where(traces.c.message_id.in_(batch)))
    keywords.compact(db)


def revision(db: Connection) -> int:
    """Changes whenever stored items change, so that any process can tell its caches are stale."""
    return int(get_property(db, "items_revision") or 0)


def mark_changed(db: Connection) -> None:
    set_property(db, "items_revision", str(revision(db) + 1))


def _withdraw(db: Connection, message_ids: Collection[int]) -> list[int]:
    ids = _with_derived(db, {*message_ids, *_logged_through(db, list(message_ids))})
    for batch in in_batches(ids):
        searched = (items.c.id.in_(batch), items.c.space.is_not(None))
        rows = db.execute(select(items.c.id, items.c.text).where(*searched)).all()
        keywords.remove(db, [(row.id, row.text) for row in rows])
        vectors.remove(db, [item_id for item_id, _ in rows])
        db.execute(items.update().where(*searched).values(space=None))
    mark_changed(db)
    return ids


def _logged_through(db: Connection, message_ids: Sequence[int]) -> list[int]:
    """A part of the log stands or falls whole: its writer read every message in it."""
    entries = select(observations.c.item_id).join(log_parts)
    return [
        item_id
        for batch in in_batches(message_ids)
        for item_id in db.scalars(entries.where(log_parts.c.through_id.in_(batch)))
    ]


def _with_derived(db: Connection, ids: set[int]) -> list[int]:
    frontier = set(ids)
    while frontier:
        made_from = select(sources.c.item_id).where(sources.c.derived)
        frontier = {
            item_id
            for batch in in_batches(list(frontier))
            for item_id in db.scalars(made_from.where(sources.c.source_id.in_(batch)))
        } - ids
        ids |= frontier
    return sorted(ids)
