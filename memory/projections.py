"""Memory's tables that follow the items, in the record's own transactions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from sqlalchemy import Column, Connection, select

from ..record import json_rows
from ..record.database import change_in, select_in
from ..record.items import load_item, load_items
from ..record.projections import IdAndText, Projection, SavedState
from ..record.schema import facts, items
from .batches.tables import unmined
from .documents.tables import documents, passages
from .entities import links
from .entities.labels import Label
from .entities.scanning import linked_labels, rescan
from .facts import backlog, history
from .facts.policy import withhold_portraits
from .facts.tables import portraits
from .index import keywords, vectors


class IndexProjection(Projection):
    """The keyword index and the vectors. A new text's vectors are made later, by a job."""

    def index(self, db: Connection, texts: Sequence[IdAndText]) -> None:
        keywords.add(db, texts)

    def unindex(self, db: Connection, texts: Sequence[IdAndText]) -> None:
        keywords.remove(db, texts)
        vectors.remove(db, [item_id for item_id, _ in texts])

    def after_erase(self, db: Connection) -> None:
        keywords.compact(db)


class BacklogProjection(Projection):
    """The texts that wait to be mined for facts."""

    def add(self, db: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
        backlog.add(db, rows)

    def withdraw(self, db: Connection, ids: Sequence[int], *, erasing: bool) -> None:
        backlog.remove(db, ids)

    def save(self, db: Connection, states: Mapping[int, SavedState]) -> None:
        for row in _rows_of(db, unmined.c.item_id, states):
            states[row["item_id"]]["unmined"] = row

    def restore(self, db: Connection, states: Mapping[int, SavedState]) -> None:
        for item in load_items(db, states).values():
            if saved := states[item.id].get("unmined"):
                lane = {"lane": item.thread_id} if item.thread_id else {}
                db.execute(unmined.insert(), json_rows.decoder(unmined)(saved) | lane)


class FactProjection(Projection):
    """Until when each fact held and which fact ended it, and the portraits written from them."""

    def withdraw(self, db: Connection, ids: Sequence[int], *, erasing: bool) -> None:
        history.withdraw(db, ids, keep_corrections=erasing)
        change_in(db, portraits.delete(), portraits.c.item_id, ids)

    def save(self, db: Connection, states: Mapping[int, SavedState]) -> None:
        for row in _rows_of(db, facts.c.item_id, states):
            states[row["item_id"]]["fact"] = row
        for row in _rows_of(db, facts.c.closed_by, states):
            ended = states[row["closed_by"]].setdefault("ended", [])
            ended.append((row["item_id"], row["valid_to"]))

    def restore(self, db: Connection, states: Mapping[int, SavedState]) -> None:
        """Each takes its old place among the facts that it ended, or that ended it."""
        decode = json_rows.decoder(facts)
        rows = {key: decode(state["fact"]) for key, state in states.items() if state.get("fact")}
        for row in rows.values():
            db.execute(facts.insert(), row)
        for fact_id, row in rows.items():
            if row["closed_by"] and not _end_of(db, row["closed_by"]):  # That one has left since.
                row.update(valid_to=None, closed_by=None)
            history.set_end(db, fact_id, row["valid_to"], row["closed_by"])
        for fact_id in rows:
            for earlier_id, until in states[fact_id].get("ended", ()):
                _end_again(db, earlier_id, datetime.fromisoformat(until), fact_id)


class EntityProjection(Projection):
    """The names that items mention, and the causes between items."""

    def withdraw(self, db: Connection, ids: Sequence[int], *, erasing: bool) -> None:
        links.withdraw(db, ids)

    def save(self, db: Connection, states: Mapping[int, SavedState]) -> None:
        for item_id, labels in linked_labels(db, states).items():
            states[item_id]["names"] = _extracted_names(labels)
        for ends in links.causal_links(db, states):
            for item_id in states.keys() & ends:
                states[item_id].setdefault("causes", []).append(ends)

    def restore(self, db: Connection, states: Mapping[int, SavedState]) -> None:
        for item_id, state in states.items():
            if names := state.get("names"):
                links.link(db, item_id, [links.Named(**each) for each in names])
        rescan(db, list(states))
        for state in states.values():
            for ends in state.get("causes", ()):
                if all(each.text and not each.replaced for each in load_items(db, ends).values()):
                    links.add_cause(db, *ends)


class DocumentProjection(Projection):
    """A document's path, which is erased with the last of its passages."""

    def after_erase(self, db: Connection) -> None:
        has_text = (
            select(passages.c.item_id)
            .join(items)
            .where(passages.c.document_id == documents.c.id, items.c.text.is_not(None))
        )
        db.execute(
            documents.update()
            .where(documents.c.path.is_not(None), ~has_text.exists())
            .values(path=None)
        )


PROJECTIONS = (
    FactProjection(),
    EntityProjection(),
    BacklogProjection(),
    DocumentProjection(),
    IndexProjection(),
)


def _rows_of(db: Connection, column: Column[int], ids: Collection[int]) -> list[dict[str, Any]]:
    rows = select_in(db, select(column.table), column, ids)
    return [json_rows.encode(row._asdict()) for row in rows]


def _end_again(db: Connection, earlier_id: int, until: datetime, fact_id: int) -> None:
    """Let a fact that is back end the earlier one, as it did before."""
    if not (end := _end_of(db, earlier_id)):
        return
    _, closed_by = end
    if closed_by not in (None, fact_id):  # What ended it meanwhile now ends this one.
        successor = load_item(db, closed_by)
        if successor.time < load_item(db, fact_id).time:
            return
        if _end_of(db, fact_id) == (None, None):
            history.set_end(db, fact_id, successor.time, successor.id)
    history.set_end(db, earlier_id, until, fact_id)
    withhold_portraits(db, earlier_id)


def _end_of(db: Connection, fact_id: int) -> tuple[datetime | None, int | None] | None:
    """When and by what a fact was ended. None if it is not among the facts."""
    row = db.execute(select(facts).where(facts.c.item_id == fact_id)).first()
    return (row.valid_to, row.closed_by) if row else None


def _extracted_names(labels: list[Label]) -> list[dict]:
    """The names that extraction gave. A scan of the text finds the others again."""
    named = [each for each in labels if each.source in ("model", "owner")]
    ids = {each.id for each in named}
    aliases = {key: [each.name for each in named if each.alias_of == key] for key in ids}
    return [
        asdict(
            links.Named(
                each.name, each.type, aliases[each.id], each.qualifier, each.source == "owner"
            )
        )
        for each in named
        if each.alias_of not in ids
    ]
