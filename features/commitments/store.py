"""Stores commitments, and works out how each stands.

A commitment is a series of entries, each an item derived from the message that stated it. Its
state is that of the entry that was said last, so the order in which they were found changes
nothing, and one that is erased, retried or taken back simply stops counting.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Literal

from sqlalchemy import Connection, func, select

from ...config.errors import InputError
from ...config.limits import storable
from ...memory.secrets import redact
from ...record.database import select_in
from ...record.details import Detail
from ...record.items import Item, load_items
from ...record.projections import Projection, SavedState
from ...record.schema import items, sources
from ...record.storing import Draft, rewrite, set_searched, store
from .tables import COMMITMENT, entries

Who = Literal["owner", "owed", "agent"]
State = Literal["open", "done", "dropped"]

WHAT_CHARS = 300
_PARTIES: dict[Who, str] = {
    "owner": "the owner is to do it",
    "owed": "owed to the owner",
    "agent": "promised by the assistant",
}
_STANDING = (~entries.c.undone, ~items.c.replaced, items.c.text.is_not(None))


@dataclass(frozen=True, kw_only=True)
class CommitmentDetail(Detail):
    """Of a `commitment` entry."""

    what: str = ""
    """Its wording, without the state that its text has. Empty if it only changes state or date."""


@dataclass(frozen=True)
class Commitment:
    """Something promised, owed or waited for, as it stands now."""

    id: str
    what: str
    who: Who
    """`owner` if they are to do it, `owed` if someone else is, and `agent` for the agent's own."""
    state: State
    due: date | None
    said: datetime
    """When it was first mentioned."""
    changed: datetime
    """When it was last mentioned, changed or closed."""
    sources: list[str]
    """Ids of the messages that made, changed and closed it."""
    wording_id: str
    """The item that holds `what`, and that recall finds."""
    trusted: bool
    """False if `what` was written with untrusted text in view."""

    @property
    def status(self) -> str:
        """All but its wording, in words."""
        due = f", due {self.due}" if self.due else ""
        state = "still open" if self.state == "open" else self.state
        return f"{_PARTIES[self.who]}{due}: {state}"


@dataclass(frozen=True)
class CommitmentChange:
    """What one message, or the owner by hand, says of a commitment."""

    who: Who
    state: State
    time: datetime
    what: str = ""
    due: date | None = None
    source_id: int | None = None
    tainted: bool = False


@dataclass(frozen=True)
class _Entry:
    """A stored change."""

    item: Item
    who: Who
    state: State
    due: str | None
    source_id: int | None

    @property
    def what(self) -> str:
        return CommitmentDetail.of(self.item.detail).what


def checked_wording(what: str) -> str:
    what = " ".join(storable(what).split())
    if not 0 < len(what) <= WHAT_CHARS:
        raise InputError(f"Say what the commitment is, in 1 to {WHAT_CHARS} characters.")
    return redact(what)


def read_due(text: str) -> date | None:
    """The day in YYYY-MM-DD, or the last of a month in YYYY-MM. None for anything else."""
    with suppress(ValueError, OverflowError):
        if len(text) == len("YYYY-MM"):
            following = date.fromisoformat(f"{text}-28") + timedelta(days=4)
            return following - timedelta(days=following.day)
        return date.fromisoformat(text[:10])
    return None


def add_entry(db: Connection, change: CommitmentChange, to: Commitment | None) -> int:
    """Store the change, as a new commitment unless `to` is given. Returns the commitment's id."""
    made_from = [change.source_id] if change.source_id else []
    if to:  # A new wording may keep words of the one before.
        made_from += [int(to.id), int(to.wording_id)] if change.what else [int(to.id)]
    draft = Draft(
        COMMITMENT,
        change.what or f"Marked as {change.state}.",
        "agent" if change.who == "agent" else "owner",
        change.time,
        detail=CommitmentDetail(what=change.what, known_as=int(to.id) if to else None),
        derived_from=made_from,
        searched=False,
        tainted=change.tainted,
    )
    (item_id,) = store(db, [draft])
    commitment_id = int(to.id) if to else item_id
    row = {"who": change.who, "state": change.state, "due": change.due and change.due.isoformat()}
    db.execute(
        entries.insert().values(item_id=item_id, commitment_id=commitment_id, undone=False, **row)
    )
    _relist(db, [commitment_id])
    return commitment_id


def undo_last(db: Connection, commitment_id: int) -> None:
    """Take back the entry that was said last."""
    last = _series(db, [commitment_id])[commitment_id][-1]
    db.execute(entries.update().where(entries.c.item_id == last.item.id).values(undone=True))
    _relist(db, [commitment_id])


def load(db: Connection, item_ids: Collection[int], zone: tzinfo) -> list[Commitment]:
    """The commitments that these entries belong to, those that are due first at the top."""
    found = _series(db, _commitments_of(db, item_ids))
    folded = filter(None, (_fold(key, series, zone) for key, series in found.items()))
    return sorted(folded, key=lambda each: (each.due or date.max, each.said, int(each.id)))


def listed(
    db: Connection, states: Sequence[State], zone: tzinfo, limit: int | None = None
) -> list[Commitment]:
    """Those in these states. Past `limit`, the ones that were made longest ago are left out."""
    ids = select(entries.c.item_id).where(entries.c.listed_as.in_(states))
    # By a subquery, or the planner may walk all items in the order of their times.
    said = select(items.c.time).where(items.c.id == entries.c.item_id).scalar_subquery()
    return load(
        db, db.scalars(ids.order_by(said.desc(), entries.c.item_id).limit(limit)).all(), zone
    )


def count_open(db: Connection) -> int:
    return db.scalar(select(func.count()).where(entries.c.listed_as == "open")) or 0


def stated_by(db: Connection, message_id: int) -> dict[int, bool]:
    """The commitments that a message has an entry in, and whether that was taken back."""
    made = select(entries.c.commitment_id, entries.c.undone).join(
        sources, sources.c.item_id == entries.c.item_id
    )
    rows = db.execute(made.where(sources.c.source_id == message_id, sources.c.derived))
    return {row.commitment_id: row.undone for row in rows}


class CommitmentProjection(Projection):
    """Works a commitment's state out again when some of its entries leave or come back."""

    def withdraw(self, db: Connection, ids: Sequence[int], *, erasing: bool) -> None:
        _relist(db, _commitments_of(db, ids), leaving=set(ids))

    def restore(self, db: Connection, states: Mapping[int, SavedState]) -> None:
        _relist(db, _commitments_of(db, states))


def _commitments_of(db: Connection, item_ids: Collection[int]) -> set[int]:
    rows = select_in(db, select(entries.c.commitment_id), entries.c.item_id, item_ids)
    return {row.commitment_id for row in rows}


def _series(db: Connection, ids: Collection[int]) -> dict[int, list[_Entry]]:
    """The entries that count of each commitment, in the order in which they were said."""
    standing = select(entries).join(items).where(*_STANDING)
    rows = list(select_in(db, standing, entries.c.commitment_id, ids))
    loaded = load_items(db, [row.item_id for row in rows])
    stating = select(sources).join(items, items.c.id == sources.c.source_id)
    stating = stating.where(sources.c.derived, items.c.kind == "message")
    said_in = {r.item_id: r.source_id for r in select_in(db, stating, sources.c.item_id, loaded)}
    # An import may give many messages one time, and then their own order decides.
    rows.sort(key=lambda r: (loaded[r.item_id].time, said_in.get(r.item_id, r.item_id), r.item_id))
    found: dict[int, list[_Entry]] = {}
    for row in rows:
        entry = _Entry(loaded[row.item_id], row.who, row.state, row.due, said_in.get(row.item_id))
        found.setdefault(row.commitment_id, []).append(entry)
    return found


def _fold(commitment_id: int, series: list[_Entry], zone: tzinfo) -> Commitment | None:
    """What the entries come to. None if none is left that says what it is about."""
    if not (worded := [each for each in series if each.what]):
        return None
    # "Gaz paid up" says less than the promise did, though it may have been found first.
    shown = next((each for each in reversed(worded) if each.state == "open"), worded[0])
    due = next((each.due for each in reversed(series) if each.due), None)
    return Commitment(
        id=str(commitment_id),
        what=shown.what,
        who=shown.who,
        state=series[-1].state,
        due=date.fromisoformat(due) if due else None,
        said=series[0].item.time.astimezone(zone),
        changed=series[-1].item.time.astimezone(zone),
        sources=[*dict.fromkeys(str(each.source_id) for each in series if each.source_id)],
        wording_id=str(shown.item.id),
        trusted=shown.item.is_trusted,
    )


def _relist(db: Connection, ids: Collection[int], leaving: Collection[int] = ()) -> None:
    """Have lists and recall find each commitment once, with its present state."""
    found = _series(db, ids)
    for commitment_id in ids:
        series = [each for each in found.get(commitment_id, ()) if each.item.id not in leaving]
        now = _fold(commitment_id, series, UTC)
        own = entries.c.commitment_id == commitment_id
        db.execute(entries.update().where(own).values(listed_as=None))
        for item in load_items(db, db.scalars(select(entries.c.item_id).where(own)).all()).values():
            if now is None or str(item.id) != now.wording_id:
                set_searched(db, item, searched=False)
                continue
            set_searched(db, item, searched=True)
            if item.text != (text := f"{now.what} ({now.status})"):
                rewrite(db, item, text)
            this = entries.c.item_id == item.id
            db.execute(entries.update().where(this).values(listed_as=now.state))
