"""A reader's copies of what the others share. They are stored as another person's words."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from filelock import FileLock
from pydantic import TypeAdapter
from sqlalchemy import Connection

from ...config.members import read_roster
from ...features.feature import Say
from ...features.schedules.timetable import Timetable
from ...features.schedules.timing import Timing
from ...memory.erasure.plans import Preview, Target
from ...memory.memory import Memory
from ...record.database import get_property, set_property
from ...record.details import DocumentDetail
from ...record.items import load_items
from ...record.runs.run import TO_OWNER
from ...record.storing import Draft, rewrite, store
from ...record.threads import MAIN
from ..erasure import Eraser
from .shares import Share, read_shares

COPIES = "household_copies"
"""The property that lists them, with ids and keyed hashes only."""
_SHARED_BY, _FROM = "Shared by {}: ", " (from {})"
_REPLIES_ERASED = (
    "Something that was shared with you is no longer shared. "
    "I erased what quoted it, in {} of my replies."
)


@dataclass(frozen=True)
class SharedText:
    """One text of another person's share."""

    by: str
    share: Share
    words: str

    @property
    def text(self) -> str:
        if self.share.kind == "reminder":
            return self.words + _FROM.format(self.by)
        return _SHARED_BY.format(self.by) + self.words


@dataclass(frozen=True)
class StoredCopy:
    """It stays listed if the reader erases it, so that it does not come back."""

    item_id: int
    seal: str
    edits: int


_STORED = TypeAdapter(dict[str, StoredCopy])


def update_copies(memory: Memory, eraser: Eraser, reader_id: str, say: Say) -> None:
    """Erase what was taken back or changed, and then add what is new."""
    record = memory.record
    with FileLock(memory.home.root / "household.lock"):
        wanted = dict(_offered(memory, reader_id))
        with record.read() as db:
            held = _held(db)
        seals = {key: record.keyed_hash(each.words).hex() for key, each in wanted.items()}
        changed = [key for key, copy in held.items() if seals.get(key) != copy.seal]
        gone = [k for k in changed if k not in wanted or wanted[k].share.edits == held[k].edits]
        if gone:
            ids = [held.pop(key).item_id for key in gone]
            with record.write() as db:
                _drop_labels(db, ids)
            eraser.forget(plan := _sparing_the_readers_own(memory, eraser, ids))
            with record.write() as db:
                _save(db, held)
            reached = [*plan.items, *(each.item for each in plan.blanks)]
            if replies := sum(each.kind == "message" for each in reached):
                say(_REPLIES_ERASED.format(replies), quiet=True)
        if not (new := [key for key in wanted if key not in held or key in changed]):
            return
        reminders = {key: _schedule(memory, wanted[key]) for key in new if wanted[key].share.due}
        with record.write() as db:
            for key in new:
                item_id = reminders.get(key) or _store(db, wanted[key], held.get(key))
                held[key] = StoredCopy(item_id, seals[key], wanted[key].share.edits)
            _save(db, held)
        memory.upkeep.index_soon([held[key].item_id for key in new])


def _offered(memory: Memory, reader_id: str) -> Iterator[tuple[str, SharedText]]:
    for person_id, name in read_roster(memory.home).people().items():
        shares = read_shares(memory.home, person_id) if person_id != reader_id else []
        for share in shares:
            if share.to in (None, reader_id):
                for item_id, words in share.texts.items():
                    yield f"{person_id}:{share.id}:{item_id}", SharedText(name, share, words)


def _drop_labels(db: Connection, ids: list[int]) -> None:
    """Leave only the shared words, or a reply that names their author counts as a quotation."""
    for item in load_items(db, ids).values():
        if item.text:
            words = item.text.removeprefix(_SHARED_BY.format(item.speaker))
            rewrite(db, item, words.removesuffix(_FROM.format(item.speaker)))


def _sparing_the_readers_own(memory: Memory, eraser: Eraser, ids: list[int]) -> Preview:
    """Nobody can erase another person's own words by sharing the same and taking it back."""
    plan = eraser.preview(Target([*map(str, ids)]))
    with memory.record.read() as db:
        reached = load_items(db, [*plan.reach.whole, *plan.reach.cuts])
    rows = {row.key for row in plan.listing.rows}
    own = {str(key) for key, item in reached.items() if item.origin == "owner"}
    of_items = {str(key) for key in reached}
    return plan.without(*(key for key in rows if key.rpartition("/")[2] not in of_items - own))


def _store(db: Connection, shared: SharedText, old: StoredCopy | None) -> int:
    if old and (item := load_items(db, [old.item_id])[old.item_id]).text is not None:
        rewrite(db, item, shared.text)
        return item.id
    title = shared.share.title if shared.share.kind == "document" else shared.share.kind
    detail = DocumentDetail(file=f"{shared.by}'s {title}")
    draft = Draft("document", shared.text, "other", speaker=shared.by, detail=detail, mined=False)
    return store(db, [draft])[0]


def _schedule(memory: Memory, shared: SharedText) -> int:
    timetable = Timetable(memory.record, memory.zone)
    timing = Timing(shared.share.due or datetime.now(UTC))
    for known in timetable.all():  # After a crash, it may be set and not yet listed.
        if (known.text, known.next_run) == (shared.text, timing.start):
            return int(known.id)
    draft = Draft("schedule", shared.text, "other", speaker=shared.by)
    return int(
        timetable.add("reminder", draft, timing, memory.threads.ensure(MAIN).id, TO_OWNER).id
    )


def _held(db: Connection) -> dict[str, StoredCopy]:
    return _STORED.validate_json(get_property(db, COPIES) or "{}")


def _save(db: Connection, held: dict[str, StoredCopy]) -> None:
    set_property(db, COPIES, json.dumps(_STORED.dump_python(held)))
