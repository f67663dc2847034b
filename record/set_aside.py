"""Takes messages and what was made of them out of recall, in a way that can be undone."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, Table, select

from ..features.export.archive import rows
from ..memory.entities import links
from ..memory.entities.labels import Label
from ..memory.entities.scanning import linked_labels
from ..memory.facts import history
from ..memory.facts.policy import withhold_portraits
from ..memory.index import keywords
from . import withdrawal
from .database import in_batches
from .items import Item, Kind, derived_from, link_sources, load_item, load_items
from .schema import facts, items, log_parts, observations, set_aside_items, sources, unmined

_WRITTEN_ANEW: tuple[Kind, ...] = ("entity", "slice")
"""Their jobs have covered the same ground again since, or will."""


@dataclass
class _State:
    """What retiring an item takes from it."""

    is_searched: bool = False
    is_on_branch: bool = False
    """Whether it comes back only with its branch, and not merely with its sources."""
    fact: rows.Row | None = None
    unmined: rows.Row | None = None
    ended: list[tuple[int, str]] = field(default_factory=list)
    """The facts that this one had ended, and when."""
    stated: list[int] = field(default_factory=list)
    """The facts of which it was a source. Some outlive it."""
    causes: list[tuple[int, int]] = field(default_factory=list)


def take_out(db: Connection, message_ids: Collection[int], branch: Collection[int]) -> list[Item]:
    """Retire the messages of `branch` that no other thread holds. Returns all that left."""
    roots = {*message_ids, *withdrawal.logged_through(db, message_ids)}
    reached = load_items(db, withdrawal.with_derived(db, roots))
    live = [key for key, item in reached.items() if not item.replaced]
    states, labels = _states_now(db, live), linked_labels(db, live)
    withdrawal.retire(db, message_ids)
    gone = [item for item in load_items(db, live).values() if item.replaced]
    _drop_states(db, [item.id for item in gone])
    on_branch = {*message_ids, *branch}
    for item_id, state in _stored_states(db, on_branch).items():  # It left with an earlier source.
        state.is_on_branch = True
        this = set_aside_items.c.item_id == item_id
        db.execute(set_aside_items.update().where(this).values(state=asdict(state)))
    for item in gone:
        states[item.id].is_on_branch = item.id in on_branch
        row = {"item_id": item.id, "state": asdict(states[item.id])}
        db.execute(set_aside_items.insert(), {**row, "names": _names(labels[item.id]) or None})
    return gone


def put_back(db: Connection, message_ids: Collection[int]) -> list[Item]:
    """Bring the messages back, with all that left with them. Returns what is back."""
    states = _stored_states(db, message_ids)
    back = [m for m in load_items(db, message_ids).values() if m.id in states or m.text is None]
    for message in back:
        _unretire(db, message, states.setdefault(message.id, _State()))
        stated = load_items(db, states[message.id].stated)
        linked = derived_from(db, stated)
        for fact in stated.values():
            if message.text and fact.text and message.id not in linked.get(fact.id, ()):
                link_sources(db, fact.id, [message.id], derived=True)
    roots = {*states, *withdrawal.logged_through(db, states)}
    derived = _stored_states(db, set(withdrawal.with_derived(db, roots)).difference(states))
    for item in sorted(load_items(db, derived).values(), key=lambda each: each.id):
        if not derived[item.id].is_on_branch and _has_its_sources(db, item):
            _unretire(db, item, derived[item.id])
            back.append(item)
    states |= derived
    whole = sorted((item for item in back if item.text is not None), key=lambda each: each.id)
    _restore_facts(db, [item for item in whole if states[item.id].fact], states)
    _restore_entities(db, whole, states)
    _drop_states(db, [item.id for item in back])
    withdrawal.mark_changed(db)
    return whole


def _states_now(db: Connection, ids: list[int]) -> dict[int, _State]:
    states = {key: _State() for key in ids}
    for batch in in_batches(ids):
        searched = select(items.c.id).where(items.c.id.in_(batch), items.c.space.is_not(None))
        for key in db.scalars(searched):
            states[key].is_searched = True
        for row in _rows(db, facts, facts.c.item_id.in_(batch)):
            states[row["item_id"]].fact = row
        for row in _rows(db, facts, facts.c.closed_by.in_(batch)):
            states[row["closed_by"]].ended.append((row["item_id"], row["valid_to"]))
        for row in _rows(db, unmined, unmined.c.item_id.in_(batch)):
            states[row["item_id"]].unmined = row
        stated = select(sources).join(facts, facts.c.item_id == sources.c.item_id)
        for link in db.execute(stated.where(sources.c.source_id.in_(batch), sources.c.derived)):
            states[link.source_id].stated.append(link.item_id)
    for ends in links.causal_links(db, ids):
        for key in states.keys() & ends:
            states[key].causes.append(ends)
    return states


def _rows(db: Connection, table: Table, which: ColumnElement[bool]) -> Iterator[rows.Row]:
    return (rows.plain(row) for row in db.execute(select(table).where(which)).mappings().all())


def _names(labels: list[Label]) -> list[dict]:
    """Those that extraction gave. A scan of the text finds the others again."""
    named = [each for each in labels if each.source == "model"]
    ids = {each.id for each in named}
    aliases = {key: [each.name for each in named if each.alias_of == key] for key in ids}
    return [
        asdict(links.Named(each.name, each.type, aliases[each.id], each.qualifier))
        for each in named
        if each.alias_of not in ids
    ]


def _stored_states(db: Connection, ids: Collection[int]) -> dict[int, _State]:
    stored = (
        select(items.c.id, set_aside_items.c.state)
        .select_from(set_aside_items)
        .join(items)
        .where(items.c.replaced)
    )
    return {
        key: _State(**state)
        for batch in in_batches(list(ids))
        for key, state in db.execute(stored.where(items.c.id.in_(batch)))
    }


def _drop_states(db: Connection, ids: list[int]) -> None:
    for batch in in_batches(ids):
        db.execute(set_aside_items.delete().where(set_aside_items.c.item_id.in_(batch)))


def _has_its_sources(db: Connection, item: Item) -> bool:
    """A fact needs one of its sources, and anything else all of them."""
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


def _unretire(db: Connection, item: Item, state: _State) -> None:
    is_searched = state.is_searched and item.text is not None
    values = {"replaced": False, "space": "" if is_searched else None}
    db.execute(items.update().where(items.c.id == item.id).values(values))
    if is_searched:
        keywords.add(db, [(item.id, item.text or "")])
    if state.unmined and item.text is not None:
        lane = {"lane": item.thread_id} if item.thread_id else {}
        db.execute(unmined.insert(), rows.reader(unmined)(state.unmined) | lane)


def _restore_facts(db: Connection, found: list[Item], states: dict[int, _State]) -> None:
    """Each takes its old place among the facts that it ended, or that ended it."""
    restored = [rows.reader(facts)(states[fact.id].fact or {}) for fact in found]
    for row in restored:
        db.execute(facts.insert(), row)
    for row in restored:
        if row["closed_by"] and not _end_of(db, row["closed_by"]):  # That one has left since.
            row.update(valid_to=None, closed_by=None)
        history.set_end(db, row["item_id"], row["valid_to"], row["closed_by"])
    for fact in found:
        for earlier_id, until in states[fact.id].ended:
            if not (end := _end_of(db, earlier_id)):
                continue
            if end[1] not in (None, fact.id):  # What ended it meanwhile now ends this one.
                successor = load_item(db, end[1])
                if successor.time < fact.time:
                    continue
                if _end_of(db, fact.id) == (None, None):
                    history.set_end(db, fact.id, successor.time, successor.id)
            history.set_end(db, earlier_id, datetime.fromisoformat(until), fact.id)
            withhold_portraits(db, earlier_id)


def _end_of(db: Connection, fact_id: int) -> tuple[datetime | None, int | None] | None:
    """When and by what a fact was ended. None if it is not among the facts."""
    row = db.execute(select(facts).where(facts.c.item_id == fact_id)).first()
    return (row.valid_to, row.closed_by) if row else None


def _restore_entities(db: Connection, back: list[Item], states: dict[int, _State]) -> None:
    ids = [item.id for item in back]
    named = select(set_aside_items.c.item_id, set_aside_items.c.names)
    for batch in in_batches(ids):
        for key, names in db.execute(named.where(set_aside_items.c.item_id.in_(batch))).all():
            if names:
                links.link(db, key, [links.Named(**each) for each in names])
    links.rescan(db, ids)
    for ends in (ends for key in ids for ends in states[key].causes):
        if all(each.text and not each.replaced for each in load_items(db, ends).values()):
            links.add_cause(db, *ends)
