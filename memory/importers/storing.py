"""Stores imported messages: finds those that the record has, and each conversation's thread."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import count

from sqlalchemy import Connection, Row, bindparam, func, select

from ...config.errors import InputError
from ...record import schema, threads
from ...record.database import Record, in_batches, select_in
from ...record.items import BLANK, ORIGIN_OF_ROLE, PRIVATE
from ...record.schema import items
from ...record.storing import Draft, store
from ..index.terms import telling_terms, terms_of
from .base import ImportedMessage, Importer
from .tables import imported_chats

_BATCH_LINES = 2_000
_BATCH_CHARS = 4_000_000

_ROWS = select(
    *items.c["id", "import_key", "fingerprint", "text", "role", "thread_id"], schema.threads.c.name
).outerjoin(schema.threads, schema.threads.c.id == items.c.thread_id)
_HASHES = bindparam("hashes", expanding=True)
_BY_KEY = _ROWS.where(items.c.import_key.in_(_HASHES))
_BY_FINGERPRINT = _ROWS.where(items.c.fingerprint.in_(_HASHES))

OPENING_LINES = 50
"""A conversation with no lasting id is recognised by this many of its first messages."""

_FEWEST_SHARED = 3
_KNOWN = (
    select(imported_chats.c.key, imported_chats.c.thread_id)
    .join(schema.threads)
    .where(imported_chats.c.key.in_(bindparam("keys", expanding=True)))
    .where(schema.threads.c.name.is_not(None))
)
_HEADS = (
    select(*schema.threads.c["id", "audience", "head_id"], items.c.position)
    .outerjoin(items, items.c.id == schema.threads.c.head_id)
    .where(schema.threads.c.id.in_(bindparam("ids", expanding=True)))
    .where(schema.threads.c.name.is_not(None))
)
_MOVE_HEAD = schema.threads.update().where(schema.threads.c.id == bindparam("thread"))
_NAME_TAKEN = select(schema.threads.c.id).where(schema.threads.c.name == bindparam("name"))


def batches(importer: Importer) -> Iterator[list[ImportedMessage]]:
    """The messages in batches. None ends within the opening by which a chat is recognised."""
    batch: list[ImportedMessage] = []
    size = run = 0
    for line in importer:
        run = run + 1 if batch and batch[-1].chat == line.chat else 0
        is_full = len(batch) >= _BATCH_LINES or size >= _BATCH_CHARS
        if is_full and (importer.has_stable_chat_ids or not 0 < run < OPENING_LINES):
            yield batch
            batch, size = [], 0
        batch.append(line)
        size += len(line.text)
    if batch:
        yield batch


def draft_of(record: Record, importer: Importer, line: ImportedMessage) -> Draft:
    place, content = importer.identity(line)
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
    """The stored rows with these drafts' fingerprints. One with no text was erased."""
    found = defaultdict[bytes | None, list[Row]](list)
    for hashes in in_batches([draft.fingerprint for draft in drafts]):
        for row in db.execute(_BY_FINGERPRINT, {"hashes": hashes}):
            found[row.fingerprint].append(row)
    return found


def known_threads(db: Connection, keys: Sequence[bytes]) -> dict[bytes, int]:
    return {row.key: row.thread_id for row in db.execute(_KNOWN, {"keys": keys})}


def thread_holding(db: Connection, holders: Sequence[Collection[int]]) -> int | None:
    """Given the threads that hold each message, the one of which these are another export.

    Two chats may well share a greeting, so nearly all that could match must.
    """
    opening = holders[:OPENING_LINES]
    for thread_id, shared in Counter(key for each in opening for key in each).most_common(1):
        sizes = sorted([len(opening), threads.by_id(db, thread_id).messages])
        if shared >= 0.8 * sizes[0] and shared >= min(_FEWEST_SHARED, sizes[1]):
            return thread_id
    return None


def new_threads(db: Connection, titles: Sequence[tuple[str, datetime]]) -> list[int]:
    """A thread for each title, whose conversation began at that time."""
    names: dict[str, None] = {}
    for title, began in titles:
        names[_free_name(db, title, began, names)] = None
    if not names:
        return []
    shared = {"audience": PRIVATE, "created": datetime.now(UTC)}
    db.execute(schema.threads.insert(), [{"name": name, **shared} for name in names])
    made = select(schema.threads.c.id).where(schema.threads.c.name.in_(names))
    return list(db.scalars(made.order_by(schema.threads.c.id)))


def append_all(db: Connection, messages: dict[int, list[Draft]]) -> list[int]:
    """What `threads.append` does, for many threads in a few statements. Returns the new ids."""
    found = db.execute(_HEADS, {"ids": list(messages)}).all()
    for thread in found:
        for draft in messages[thread.id]:
            draft.thread_id, draft.audience = thread.id, thread.audience
    if len(found) < len(messages):
        raise InputError("A thread was deleted during the import. Run it again.")
    ids = []
    if drafts := [draft for each in messages.values() for draft in each]:
        ids = store(db, drafts, heads={x.id: (x.head_id, x.position or 0) for x in found})
        last = {draft.thread_id: key for draft, key in zip(drafts, ids, strict=True)}
        db.execute(_MOVE_HEAD, [{"thread": thread, "head_id": key} for thread, key in last.items()])
    return ids


def note_threads(db: Connection, placed: dict[bytes, int]) -> None:
    if placed:
        db.execute(imported_chats.delete().where(imported_chats.c.key.in_(placed)))
        db.execute(imported_chats.insert(), [{"key": k, "thread_id": v} for k, v in placed.items()])


def titles_lost(db: Connection, left: Mapping[int, str]) -> dict[int, str]:
    """The imported threads whose titles must go, because the words they were made from do.

    `left` has what remains of each item that is being erased.
    """
    titled = (
        select(schema.threads.c.id, schema.threads.c.name)
        .join(imported_chats)
        .join(items, items.c.thread_id == schema.threads.c.id)
        .where(schema.threads.c.name.contains(": "))
        .distinct()
    )
    touched = {(row.id, row.name) for row in select_in(db, titled, items.c.id, left)}
    return {
        thread_id: name
        for thread_id, name in touched
        if _loses_title(db, thread_id, set(telling_terms(name.partition(": ")[2])), left)
    }


def drop_title(db: Connection, thread_id: int) -> None:
    """Rename a thread to "Untitled". An imported one keeps the name of its service."""
    own = schema.threads.c.id == thread_id
    name, created = db.execute(
        select(schema.threads.c.name, schema.threads.c.created).where(own)
    ).one()
    if name is None:
        return
    service, colon, _ = name.partition(": ")
    is_imported = db.scalar(select(func.count()).where(imported_chats.c.thread_id == thread_id))
    title = f"{service}: Untitled" if colon and is_imported else "Untitled"
    began = db.scalar(select(func.min(items.c.time)).where(items.c.thread_id == thread_id))
    db.execute(
        schema.threads.update().where(own).values(name=_free_name(db, title, began or created))
    )


def _loses_title(db: Connection, thread_id: int, words: set[str], left: Mapping[int, str]) -> bool:
    """Whether the thread loses all its messages, or all that hold one of the words."""
    said = select(*items.c["id", "speaker", "text"]).where(
        items.c.thread_id == thread_id, items.c.position > 0, items.c.text.is_not(None)
    )
    before, after = set[str](), None
    for message in db.execute(said):
        before |= words.intersection(terms_of(f"{message.speaker} {message.text}"))
        if text := left.get(message.id, message.text):
            after = words.intersection(terms_of(f"{message.speaker} {text}")) | (after or set())
    return after is None or after != before


def _free_name(db: Connection, title: str, began: datetime, taken: Collection[str] = ()) -> str:
    def is_free(name: str) -> bool:
        is_kept = name == threads.MAIN or name in taken
        return not (is_kept or db.scalar(_NAME_TAKEN, {"name": name}))

    dated = f"{title} ({began:%Y-%m-%d %H:%M})"
    if name := next(filter(is_free, [title, dated]), None):
        return name
    numbers = count((db.scalar(select(func.max(schema.threads.c.id))) or 1) + len(taken))
    return next(filter(is_free, (f"{dated} {number}" for number in numbers)))
