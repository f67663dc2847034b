"""The record's copy of each episode, through which recall finds it and erasure reaches it."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, tzinfo
from typing import Literal

from sqlalchemy import ColumnElement, Connection, Row, select

from ...record.details import Detail, always_stored
from ...record.items import SELECT_ITEMS, Origin, is_trusted
from ...record.schema import items
from ...record.storing import Draft, revise, store
from .episode import Episode, target_of, written
from .tables import episodes

SHARED = "shared"

State = Literal["draft", "shelved", "expired", "removed"]
"""A removed episode's file is gone, but the shelf's history still has it."""


@dataclass(frozen=True, kw_only=True)
class ShelfEntry:
    id: int = 0
    state: State
    shelf: str
    path: str
    """Within its shelf. A draft has only its folder, and a slash."""
    title: str = ""
    digest: str = ""
    date: date
    expires: "date | None" = None
    folds: list[str] = field(default_factory=list)
    """For a rollup, the paths of the episodes that it stands for."""
    outdated: bool = False
    """Whether it rests on a fact that has since fallen."""
    origin: Origin = "owner"
    tainted: bool | None = None
    """Whether a model wrote it with untrusted text in view."""
    front: str = field(default="", repr=False)
    body: str = field(default="", repr=False)
    blob: str = field(default="", repr=False)
    """Git's id of the file as it was last read."""
    former_paths: list[str] = field(default_factory=list, repr=False)
    withdrawn: bool = field(default=False, repr=False)
    """Its item left recall with a retried branch."""

    @property
    def is_trusted(self) -> bool:
        return is_trusted(self.origin, self.tainted, is_typed=True)

    @property
    def name(self) -> str:
        return f"{self.shelf}/{self.path}"

    @property
    def category(self) -> str:
        return self.path.partition("/")[0]

    @property
    def text(self) -> str:
        return written(self.front, self.body)

    @property
    def remark(self) -> str:
        """What a list must say of it."""
        if self.state != "shelved":
            return self.state
        if self.outdated:
            return "outdated"
        return f"expires {self.expires}" if self.expires else ""

    def with_content(self, episode: Episode) -> "ShelfEntry":
        folder, name = posixpath.split(self.path)
        return replace(
            self,
            title=episode.title or name.removesuffix(".md"),
            digest=episode.digest,
            date=episode.day("date") or self.date,
            expires=episode.day("expires"),
            folds=[target_of(link, folder) for link in episode.folds],
            front=episode.front,
            body=episode.body,
        )


@dataclass(frozen=True, kw_only=True)
class EpisodeDetail(Detail):
    """Of an `episode`. The fields are those of `ShelfEntry`, with dates in ISO 8601."""

    shelf: str = always_stored(SHARED)
    path: str = always_stored("")
    title: str = always_stored("")
    digest: str = always_stored("")
    folds: Sequence[str] = always_stored(())
    front: str = always_stored("")
    blob: str = always_stored("")
    former_paths: Sequence[str] = always_stored(())
    date: str = always_stored("")
    expires: str | None = always_stored(None)


def load(db: Connection, *conditions: ColumnElement[bool]) -> list[ShelfEntry]:
    """The entries that meet the conditions, newest first."""
    query = SELECT_ITEMS.add_columns(episodes.c.state).join(episodes)
    # By a list of ids, or SQLite would walk all items.
    listed = items.c.id.in_(select(episodes.c.item_id).correlate(None))
    rows = db.execute(query.where(listed, items.c.text.is_not(None), *conditions))
    return newest_first([_entry(row) for row in rows])


def _entry(row: Row) -> ShelfEntry:
    detail = EpisodeDetail.of(row.detail)
    return ShelfEntry(
        id=row.id,
        state=row.state,
        shelf=detail.shelf,
        path=detail.path,
        title=detail.title,
        digest=detail.digest,
        date=date.fromisoformat(detail.date) if detail.date else row.time.date(),
        expires=date.fromisoformat(detail.expires) if detail.expires else None,
        folds=list(detail.folds),
        outdated=detail.past,
        origin=row.origin,
        tainted=row.tainted,
        front=detail.front,
        body=row.text,
        blob=detail.blob,
        former_paths=list(detail.former_paths),
        withdrawn=row.replaced,
    )


def newest_first(entries: list[ShelfEntry]) -> list[ShelfEntry]:
    return sorted(entries, key=lambda entry: (entry.date, entry.id), reverse=True)


def save(
    db: Connection, entry: ShelfEntry, zone: tzinfo, sources: Sequence[int] = ()
) -> ShelfEntry:
    detail = EpisodeDetail(
        shelf=entry.shelf,
        path=entry.path,
        title=entry.title,
        digest=entry.digest,
        folds=entry.folds,
        front=entry.front,
        blob=entry.blob,
        former_paths=entry.former_paths,
        date=str(entry.date),
        expires=str(entry.expires) if entry.expires else None,
        past=entry.outdated,
    )
    now = datetime.now(zone)
    draft = Draft(
        "episode",
        entry.body,
        entry.origin,
        now if entry.date == now.date() else datetime.combine(entry.date, time(12), zone),
        detail=detail,
        derived_from=sources,
        searched=entry.state == "shelved",
        tainted=entry.tainted,
    )
    if entry.id:
        revise(db, entry.id, draft)
        db.execute(episodes.update().where(episodes.c.item_id == entry.id), {"state": entry.state})
        return replace(entry, withdrawn=False)
    (item_id,) = store(db, [draft])
    db.execute(episodes.insert(), {"item_id": item_id, "state": entry.state})
    return replace(entry, id=item_id)
