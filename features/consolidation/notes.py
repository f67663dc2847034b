"""What the thinking loop is given to read, and the notes that come of it.

A note is never searched or mined, so a guess cannot come back as something known.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, select

from ...memory.batches.skipping import WITHHELD, fit_to_show
from ...memory.facts.claims import is_supported
from ...memory.memory import Memory
from ...memory.quoting import quote
from ...memory.search.scope import Scope
from ...models.tokens import count_tokens
from ...record.details import Detail, always_stored
from ...record.items import PRIVATE, SELECT_ITEMS, Item, load_items
from ...record.schema import items
from ...record.storing import Draft, store
from ...record.withdrawal import lost_words_since
from .tables import thoughts
from .thinking.loop import Certainty, Move, Musing, Remembered

_LATEST_TEXTS = 30
_OPENING_TOKENS = 1_500
_SEARCH_TOKENS = 500
_EXCERPT_CHARS = 600
_OWN = (
    items.c.origin == "owner",
    items.c.audience == PRIVATE,
    items.c.space.is_not(None),
    ~WITHHELD,
)


@dataclass(frozen=True)
class Note:
    """A thought that the loop has kept."""

    id: int
    time: datetime
    certainty: Certainty
    text: str
    rests_on: int | None


@dataclass(frozen=True, kw_only=True)
class NoteDetail(Detail):
    """Of a `note`."""

    certainty: Certainty = always_stored("guess")  # noqa: RUF009
    rests_on: int | None = always_stored(None)


def has_news(db: Connection, after: int) -> bool:
    return db.scalar(select(items.c.id).where(items.c.id > after, *_OWN).limit(1)) is not None


def opening(memory: Memory, after: int, earlier: Iterable[Note]) -> list[Remembered]:
    """The owner's latest words, and the loop's own last notes."""
    newest = SELECT_ITEMS.where(items.c.id > after, *_OWN).order_by(items.c.id.desc())
    with memory.record.read() as db:
        said = _quoted(memory, (Item(*row) for row in db.execute(newest.limit(_LATEST_TEXTS))))
    room = _OPENING_TOKENS
    fitting = [each for each in said if (room := room - count_tokens(each.line)) >= 0]
    noted = (Remembered(note.id, f"Your earlier {note.certainty}: {note.text}") for note in earlier)
    return [*reversed(fitting), *noted]


def search(memory: Memory, query: str) -> list[Remembered]:
    """Recall for the loop, of nobody else's words: a note may be sent in the agent's own voice."""
    hits = memory.search.run(query, datetime.now(UTC), Scope(), _SEARCH_TOKENS, None)
    ids = [int(hit.id) for hit in hits if hit.origin in ("owner", "agent")]
    with memory.record.read() as db:
        found = load_items(db, ids)
        allowed = fit_to_show(db, (found[key] for key in ids))
    return _quoted(memory, (item for item in allowed if item.audience == PRIVATE))


def keep(
    db: Connection, musing: Musing, earlier: Collection[int], erasures: int
) -> list[tuple[Note, bool]]:
    """Store the notes, and say of each whether the model would tell it."""
    read = load_items(db, musing.read)
    if lost_words_since(db, erasures, read.values()):
        return []  # Something was erased while the model was reading it.
    read = {key: item for key, item in read.items() if key not in earlier}
    kept = []
    for move in musing.notes:
        text = " ".join(move.note.split())
        basis = {str(key): item for key, item in read.items()}.get(move.memory.lstrip("#"))
        detail = NoteDetail(certainty=_certainty(move, basis), rests_on=basis and basis.id)
        draft = Draft("note", text, "agent", detail=detail, derived_from=list(read))
        db.execute(thoughts.insert(), {"item_id": store(db, [draft])[0]})
        kept.append((latest(db, 1)[0], move.tell))
    return kept


def latest(db: Connection, limit: int) -> list[Note]:
    kept = SELECT_ITEMS.join(thoughts).where(items.c.text.is_not(None), ~items.c.replaced)
    notes = []
    for row in db.execute(kept.order_by(thoughts.c.item_id.desc()).limit(limit)):
        detail = NoteDetail.of(row.detail)
        notes.append(Note(row.id, row.time, detail.certainty, row.text, detail.rests_on))
    return notes


def _certainty(move: Move, basis: Item | None) -> Certainty:
    """An observation if the owner's own words bear it out, and otherwise a guess."""
    shown = basis and basis.origin == "owner" and is_supported(move.note, move.quote, basis)
    return "observation" if shown and move.kind == "observation" else "guess"


def _quoted(memory: Memory, found: Iterable[Item]) -> list[Remembered]:
    return [Remembered(e.id, quote(e, (0, _EXCERPT_CHARS), None, memory.zone)) for e in found]
