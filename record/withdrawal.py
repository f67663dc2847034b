"""Takes items, and all that was derived from them, out of recall or out of existence."""

from collections.abc import Collection, Iterable
from dataclasses import asdict

from sqlalchemy import Connection, select

from .database import change_in, get_property, in_batches, select_in, set_property
from .items import BLANK, Item, derived_from, is_own_statement, load_item, reachable
from .listing import Listing
from .projections import projections_of
from .runs.tables import approvals
from .schema import facts, items, log_parts, observations, set_aside_items, sources, traces


def retire(db: Connection, ids: Collection[int]) -> None:
    """Keep the items in the record, but in no history and no search."""
    _detach_facts_with_other_sources(db, ids)
    gone = _withdraw(db, {*ids, *logged_through(db, ids)})
    change_in(db, items.update().values(replaced=True), items.c.id, gone)


def erase(db: Connection, ids: Collection[int], spare: Collection[int] = ()) -> None:
    """Leave only tombstones, which keep the tree whole and stop a repeated import.

    What was made from the items goes too, unless it is to be spared.
    """
    listed = approvals.c.preview.is_not(None)
    db.execute(approvals.update().where(listed).values(preview=asdict(Listing([]))))
    set_property(db, "erasures", str(erasures_so_far(db) + 1))
    gone = _withdraw(db, ids, spare, erasing=True)
    tombstone = items.update().values(text=None, detail=None, speaker=None, external_id=None)
    change_in(db, tombstone.values(tokens=0), items.c.id, gone)
    change_in(db, observations.update().values(refers_to=None), observations.c.item_id, gone)
    change_in(db, traces.delete(), traces.c.message_id, gone)
    named = set_aside_items.c.names.is_not(None)
    db.execute(set_aside_items.update().where(named).values(names=None))
    for projection in projections_of(db):
        projection.after_erase(db)


def erasures_so_far(db: Connection) -> int:
    return int(get_property(db, "erasures") or 0)


def lost_words_since(db: Connection, erasures: int, among: Iterable[Item]) -> bool:
    """Whether any of these is erased, or may have lost words since there were so many erasures."""
    has_erased = erasures_so_far(db) != erasures
    return any(each.text is None or (has_erased and BLANK in each.text) for each in among)


def revision(db: Connection) -> int:
    """A count of changes to stored items, by which any process can tell its caches are stale."""
    return int(get_property(db, "items_revision") or 0)


def mark_changed(db: Connection) -> None:
    set_property(db, "items_revision", str(revision(db) + 1))


def logged_through(db: Connection, message_ids: Collection[int]) -> list[int]:
    """The entries of the log's parts that end at these messages, and so are of their branch."""
    entries = select(observations.c.item_id).join(log_parts)
    return [row.item_id for row in select_in(db, entries, log_parts.c.through_id, message_ids)]


def with_derived(db: Connection, roots: Collection[int]) -> list[int]:
    made_from = select(sources.c.item_id).where(sources.c.derived)
    return sorted(reachable(db, roots, made_from, sources.c.source_id))


def _withdraw(
    db: Connection, roots: Collection[int], spare: Collection[int] = (), *, erasing: bool = False
) -> list[int]:
    ids = sorted(set(with_derived(db, roots)).difference(spare))
    for projection in projections_of(db):
        projection.withdraw(db, ids, erasing=erasing)
    for batch in in_batches(ids):
        searched = (items.c.id.in_(batch), items.c.space.is_not(None))
        texts = db.execute(select(items.c.id, items.c.text).where(*searched)).all()
        for projection in projections_of(db):
            projection.unindex(db, texts)
        db.execute(items.update().where(*searched).values(space=None))
    mark_changed(db)
    return ids


def _detach_facts_with_other_sources(db: Connection, ids: Collection[int]) -> None:
    """Unlink the facts that another source, or the owner, still states, so that they stay."""
    leaving = set(ids)
    stated = select(facts.c.item_id).join(sources, sources.c.item_id == facts.c.item_id)
    fact_ids = {row.item_id for row in select_in(db, stated, sources.c.source_id, ids)}
    for fact_id, source_ids in derived_from(db, fact_ids).items():
        if not leaving.issuperset(source_ids) or is_own_statement(load_item(db, fact_id)):
            gone = sources.c.source_id.in_(leaving.intersection(source_ids))
            db.execute(sources.delete().where(sources.c.item_id == fact_id, gone))
