"""Takes messages and what was made of them out of recall, in a way that can be undone."""

from collections.abc import Collection

from sqlalchemy import Connection, select

from . import withdrawal
from .database import change_in, select_in
from .items import Item, Kind, derived_from, is_own_statement, link_sources, load_item, load_items
from .projections import SavedState, projections_of
from .schema import facts, items, log_parts, observations, set_aside_items, sources

_WRITTEN_ANEW: tuple[Kind, ...] = ("entity", "slice")
"""Their jobs have covered the same ground again since, or will."""

# The record's own keys in an item's saved state.
_SEARCHED = "is_searched"
_ON_BRANCH = "is_on_branch"  # It comes back only with its branch, not merely with its sources.
_STATED = "stated"  # The facts of which it was a source. Some outlive it.
_IS_ROOT = set_aside_items.c.state[_ON_BRANCH].as_boolean()
_RESTORABLE = (items.c.replaced, items.c.text.is_not(None))


def take_out(db: Connection, message_ids: Collection[int], branch: Collection[int]) -> list[Item]:
    """Retire the messages of `branch` that no other thread holds. Returns all that left."""
    roots = {*message_ids, *withdrawal.logged_through(db, message_ids)}
    reached = load_items(db, withdrawal.with_derived(db, roots))
    states = _current_states(db, [key for key, item in reached.items() if not item.replaced])
    withdrawal.retire(db, message_ids)
    gone = [item for item in load_items(db, states).values() if item.replaced]
    on_branch = {*message_ids, *branch}
    # With these go any that left with an earlier source.
    leaving = _saved_states(db, on_branch) | {item.id: states[item.id] for item in gone}
    change_in(db, set_aside_items.delete(), set_aside_items.c.item_id, leaving)
    for item_id, state in leaving.items():
        state[_ON_BRANCH] = item_id in on_branch
        names = state.pop("names", None) or None
        db.execute(set_aside_items.insert(), {"item_id": item_id, "state": state, "names": names})
    return gone


def put_back(db: Connection, message_ids: Collection[int]) -> list[Item]:
    """Bring the messages back, with all that left with them. Returns what is back."""
    states = _saved_states(db, message_ids)
    back = [m for m in load_items(db, message_ids).values() if m.id in states or m.text is None]
    for message in back:
        _unretire(db, message, states.setdefault(message.id, {}))
        stated = load_items(db, states[message.id].get(_STATED, ()))
        linked = derived_from(db, stated)
        for fact in stated.values():
            if message.text and fact.text and message.id not in linked.get(fact.id, ()):
                link_sources(db, fact.id, [message.id], derived=True)
    roots = {*states, *withdrawal.logged_through(db, states)}
    derived = _saved_states(db, set(withdrawal.with_derived(db, roots)).difference(states))
    for item in sorted(load_items(db, derived).values(), key=lambda each: each.id):
        if not derived[item.id][_ON_BRANCH] and _has_its_sources(db, item):
            _unretire(db, item, derived[item.id])
            back.append(item)
    states |= derived
    whole = sorted((item for item in back if item.text is not None), key=lambda each: each.id)
    for projection in projections_of(db):
        projection.restore(db, {item.id: states[item.id] for item in whole})
    change_in(db, set_aside_items.delete(), set_aside_items.c.item_id, [each.id for each in back])
    withdrawal.mark_changed(db)
    return whole


def removed(db: Connection, kind: Kind, limit: int) -> list[int]:
    """The items of a kind that were taken out by themselves, the newest first."""
    of_kind = select(items.c.id).where(
        items.c.id == set_aside_items.c.item_id, items.c.kind == kind, *_RESTORABLE
    )
    ids = select(set_aside_items.c.item_id).where(_IS_ROOT, of_kind.exists())
    return list(db.scalars(ids.order_by(set_aside_items.c.item_id.desc()).limit(limit)))


def restore(db: Connection, item_id: int, kind: Kind) -> bool:
    """Bring back one of the `removed`. False if it is none, or its sources have left since."""
    own = (
        select(items.c.id).join(set_aside_items).where(items.c.id == item_id, items.c.kind == kind)
    )
    if not db.scalar(own.where(_IS_ROOT, *_RESTORABLE)):
        return False
    item = load_item(db, item_id)
    if derived_from(db, [item_id]) and not (is_own_statement(item) or _has_its_sources(db, item)):
        return False
    return bool(put_back(db, [item_id]))


def _current_states(db: Connection, ids: list[int]) -> dict[int, SavedState]:
    """What retiring each item would take from it."""
    states: dict[int, SavedState] = {key: {_STATED: []} for key in ids}
    searched = select(items.c.id).where(items.c.space.is_not(None))
    for row in select_in(db, searched, items.c.id, ids):
        states[row.id][_SEARCHED] = True
    stated = select(sources).join(facts, facts.c.item_id == sources.c.item_id)
    for link in select_in(db, stated.where(sources.c.derived), sources.c.source_id, ids):
        states[link.source_id][_STATED].append(link.item_id)
    for projection in projections_of(db):
        projection.save(db, states)
    return states


def _saved_states(db: Connection, ids: Collection[int]) -> dict[int, SavedState]:
    saved = select(set_aside_items).join(items).where(items.c.replaced)
    rows = select_in(db, saved, items.c.id, ids)
    return {row.item_id: {**row.state, "names": row.names} for row in rows}


def _has_its_sources(db: Connection, item: Item) -> bool:
    """Whether it can come back: a fact needs one of its sources, and anything else all."""
    if item.text is None or item.kind in _WRITTEN_ANEW:
        return False
    part_end = select(log_parts.c.through_id).join(observations)
    needed = [*db.scalars(part_end.where(observations.c.item_id == item.id))]
    needed += derived_from(db, [item.id]).get(item.id, [])
    missing = [key for key, source in load_items(db, needed).items() if source.replaced]
    if item.kind != "fact" or len(missing) == len(needed):
        return not missing
    db.execute(
        sources.delete().where(sources.c.item_id == item.id, sources.c.source_id.in_(missing))
    )
    return True


def _unretire(db: Connection, item: Item, state: SavedState) -> None:
    this = items.update().where(items.c.id == item.id)
    db.execute(this.values(replaced=False, space=None))
    if state.get(_SEARCHED) and item.text is not None:
        db.execute(this.values(space=""))
        for projection in projections_of(db):
            projection.index(db, [(item.id, item.text)])
