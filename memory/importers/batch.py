"""A run of a history's messages, beside what the record already has of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, Row, bindparam, select

from ...record import schema
from ...record.database import Record, in_batches
from ...record.items import BLANK, ORIGIN_OF_ROLE
from ...record.schema import items
from ...record.storing import Draft
from .chats import OPENING_LINES
from .source import Line, Source

_BATCH_LINES = 2_000
_BATCH_CHARS = 4_000_000

_ROWS = select(
    *items.c["id", "import_key", "fingerprint", "text", "role", "thread_id"], schema.threads.c.name
).outerjoin(schema.threads, schema.threads.c.id == items.c.thread_id)
_HASHES = bindparam("hashes", expanding=True)
_BY_KEY = _ROWS.where(items.c.import_key.in_(_HASHES))
_BY_FINGERPRINT = _ROWS.where(items.c.fingerprint.in_(_HASHES))


def batches(source: Source) -> Iterator[list[Line]]:
    """None ends within the opening of a conversation that is known by its opening."""
    batch: list[Line] = []
    size = run = 0
    for line in source:
        run = run + 1 if batch and batch[-1].chat == line.chat else 0
        is_full = len(batch) >= _BATCH_LINES or size >= _BATCH_CHARS
        if is_full and (source.chat_ids_last or not 0 < run < OPENING_LINES):
            yield batch
            batch, size = [], 0
        batch.append(line)
        size += len(line.text)
    if batch:
        yield batch


def draft_of(record: Record, source: Source, line: Line) -> Draft:
    place, content = source.identity(line)
    return Draft(
        "message",
        line.text,
        ORIGIN_OF_ROLE[line.role],
        time=line.time,
        role=line.role,
        speaker=line.speaker,
        external_id=line.id,
        import_key=record.keyed_hash(*place),
        fingerprint=record.keyed_hash(*content),
        detail=line.detail,
    )


def lost_words(row: Row, draft: Draft) -> bool:
    """Whether the stored row is this very text, but for words that the owner has erased."""
    is_same = row.fingerprint == draft.fingerprint
    return is_same and (row.text or "").count(BLANK) > draft.text.count(BLANK)


def stored_by_key(db: Connection, drafts: Sequence[Draft]) -> dict[bytes | None, Row]:
    rows = db.execute(_BY_KEY, {"hashes": [draft.import_key for draft in drafts]})
    return {row.import_key: row for row in rows}


def stored_alike(db: Connection, drafts: Sequence[Draft]) -> dict[bytes | None, list[Row]]:
    """By fingerprint. A row with no text is one that the owner has erased."""
    found = defaultdict[bytes | None, list[Row]](list)
    for hashes in in_batches([draft.fingerprint for draft in drafts]):
        for row in db.execute(_BY_FINGERPRINT, {"hashes": hashes}):
            found[row.fingerprint].append(row)
    return found
