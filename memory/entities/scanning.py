"""Links items to their speakers and to the names in their text."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import ColumnElement, Connection, bindparam, func, select

from ...record.database import get_property, in_batches, set_property
from ...record.items import SELECT_ITEMS, Item
from ...record.schema import items
from . import changes, labels, merging, tables
from .labels import NAME_CHARS, SELECT_LABELS, Label
from .matching import compare
from .names import PERSON, han_key
from .spotting import HAN_RUN, spot
from .tables import mentions

_SCANNED_THROUGH = "entities_scanned_through"
_BATCH = 250
_NAMES_AN_ITEM = 40
# Adding nothing to a column keeps SQLite from preferring its index to the range of ids.
_SCANNED = (items.c.kind.in_(["message", "document", "fact"]), (items.c.space + "").is_not(None))
_LAST_ID = select(func.coalesce(func.max(items.c.id), 0))
_LINKED = (
    SELECT_LABELS.add_columns(mentions.c.item_id)
    .join_from(mentions, tables.labels)
    .where(mentions.c.item_id.in_(bindparam("ids", expanding=True)))
)


def backlog(db: Connection) -> int:
    return db.execute(_LAST_ID).scalar_one() - _scanned_through(db)


def scan_next(db: Connection) -> int:
    """Scan some of the backlog, and return how much."""
    start, count = _scanned_through(db), min(backlog(db), _BATCH)
    if count:
        _scan(db, items.c.id.between(start + 1, start + count))
        set_property(db, _SCANNED_THROUGH, str(start + count))
    return count


def rescan(db: Connection, item_ids: Collection[int]) -> None:
    """Scan items that have come back into recall."""
    for batch in in_batches(list(item_ids), _BATCH):
        _scan(db, items.c.id.in_(batch))


def linked_labels(db: Connection, item_ids: Collection[int]) -> dict[int, list[Label]]:
    found = defaultdict[int, list[Label]](list)
    for batch in in_batches(list(item_ids)):
        for *columns, item_id in db.execute(_LINKED, {"ids": batch}):
            found[item_id].append(Label(*columns))
    return found


def add_mentions(db: Connection, new: Iterable[tuple[Item, Label]]) -> None:
    rows = [
        {"item_id": item.id, "label_id": label.id, "time": item.time, "audience": item.audience}
        for item, label in new
    ]
    if rows:
        db.execute(mentions.insert(), rows)
        changes.note(db, "item_id", (row["item_id"] for row in rows))


def known_han_names(db: Connection, texts: Iterable[str]) -> dict[str, set[str]]:
    """Known Chinese names that may be in the texts, by their first two characters."""
    runs = (run for text in texts for run in HAN_RUN.findall(text))
    keys = {han_key(run[start : start + 2]) for run in runs for start in range(len(run) - 1)}
    found = defaultdict[str, set[str]](set)
    for label in labels.by_key(db, keys, capped=False):
        found[label.name[:2]].add(label.name)
    return found


def han_names_in(text: str, known: dict[str, set[str]]) -> list[str]:
    found, start = [], 0
    while known and start < len(text):
        here = (
            name for name in known.get(text[start : start + 2], ()) if text.startswith(name, start)
        )
        name = max(here, key=len, default="")
        found += [name] if name else []
        start += len(name) or 1
    return found


def _scanned_through(db: Connection) -> int:
    return int(get_property(db, _SCANNED_THROUGH) or 0)


def _scan(db: Connection, which: ColumnElement[bool]) -> None:
    batch = [Item(*row) for row in db.execute(SELECT_ITEMS.where(which, *_SCANNED))]
    linked = linked_labels(db, [item.id for item in batch])
    wanted = [
        (item, label)
        for item, found in zip(batch, _labels_in(db, batch), strict=True)
        for label in found
        if not _is_among(label, linked.get(item.id, []))
    ]
    stored, new = labels.obtain(db, [label for _, label in wanted])
    add_mentions(db, ((item, stored[label]) for item, label in wanted))
    merging.settle(db, new)


def _is_among(label: Label, linked: list[Label]) -> bool:
    """Extraction knows better than a scan which Anna an item is about."""
    return any(label.name == other.name for other in linked) or any(
        compare(label, other) is not None for other in linked
    )


def _labels_in(db: Connection, batch: Sequence[Item]) -> Iterable[list[Label]]:
    spotted = [list(spot(item.text or "")) for item in batch]
    speakers = [_speaker(item) for item in batch]
    known = {each.name for found in spotted for each in found if each.sure} | {*speakers}
    doubtful = {each.name for found in spotted for each in found} - known
    known |= {label.name for label in labels.by_name(db, doubtful)}
    han = known_han_names(db, (item.text or "" for item in batch))
    for name in filter(han_key, known):
        han.setdefault(name[:2], set()).add(name)
    for item, found, speaker in zip(batch, spotted, speakers, strict=True):
        names = [each.name for each in found if each.name in known]
        names += han_names_in(item.text or "", han)
        named = [Label(name) for name in dict.fromkeys(names)][:_NAMES_AN_ITEM]
        yield [Label(speaker, PERSON, source="speaker"), *named] if speaker else named


def _speaker(item: Item) -> str:
    name = " ".join((item.speaker or "").split())[:NAME_CHARS]
    nameless = item.role == "assistant" or name.casefold() in ("user", "assistant")
    return "" if nameless or item.kind != "message" else name
