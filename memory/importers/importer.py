"""Checks a whole history, then stores it in batches. A repeat adds only what is new."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from sqlalchemy import Connection, Row, select

from ...config.errors import InputError
from .. import threads, withdrawal
from ..facts import backlog
from ..index.indexer import Progress
from ..record import schema
from ..record.database import Record, in_batches
from ..record.items import ORIGIN_OF_ROLE
from ..record.schema import items
from ..storing import Draft
from .jsonl import JsonLines, Line

_BATCH_LINES = 500


@dataclass
class ImportReport:
    """It counts a history's messages, or a document's passages."""

    path: str
    kind: str = "history"
    imported: int = 0
    already_stored: int = 0
    erased: int = 0
    """Those that the owner had erased, and that stay so."""
    replaced: int = 0
    """Passages of the file's last version that this one no longer has."""
    empty: int = 0
    threads: list[str] = field(default_factory=list)


class Import:
    """One file's import. Making it checks the file; nothing is stored until `store`."""

    def __init__(self, record: Record, source: JsonLines) -> None:
        self._record, self._source = record, source
        self._report = ImportReport(str(source.path))
        self._total = 0
        self._thread_ids: dict[str, int] = {}
        self.speakers: set[str] = set()
        self._text_hashes: dict[bytes, int] = {}
        self._check()

    def _check(self) -> None:
        for batch in self._batches(self._source):
            with self._record.read() as db:
                stored = _stored(db, batch)
            for key, line in batch:
                self._total += 1
                self.speakers.add(line.speaker)
                if not line.text.strip():
                    continue
                row = stored.get(key)
                repeated = self._text_hashes.setdefault(key, hash(line.text)) != hash(line.text)
                if repeated or (row and row.text not in (None, line.text)):
                    raise self._source.fault(
                        line.number,
                        f"thread {line.thread!r} already has another message with the id "
                        f'{line.id[:60]!r}. Give this one its own id or "thread"',
                    )
                if row and row.name:  # The thread may have been renamed since.
                    self._thread_ids[line.thread] = row.thread_id
        if not self._total:
            raise InputError(f"{self._source.path}: holds no messages. Nothing was imported.")

    def clashes_with(self, other: "Import") -> bool:
        mine, theirs = self._text_hashes, other._text_hashes
        return any(mine[key] != theirs[key] for key in mine.keys() & theirs.keys())

    def store(self, progress: Progress, include_erased: bool) -> ImportReport:
        done = 0
        for batch in self._batches(self._source):
            with self._record.write() as db:
                self._store_batch(db, batch, include_erased)
            done += len(batch)
            progress(f"Storing {self._source.path.name}", done, self._total)
        with self._record.read() as db:
            names = (threads.by_id(db, each).name for each in self._thread_ids.values())
            self._report.threads = list(dict.fromkeys(names))
        return self._report

    def _store_batch(
        self, db: Connection, batch: list[tuple[bytes, Line]], include_erased: bool
    ) -> None:
        stored = _stored(db, batch)
        drafts = [self._draft(key, line) for key, line in batch]
        erased = set() if include_erased else erased_among(db, drafts)
        new: dict[str, dict[bytes, Draft]] = {}
        for (key, line), draft in zip(batch, drafts, strict=True):
            row = stored.get(key)
            if not line.text.strip():
                self._report.empty += 1
            elif (row and row.text) or key in new.get(line.thread, ()):
                self._report.already_stored += 1
                if row and row.role == "other" and line.role == "user":
                    _claim_for_owner(db, row.id)
            elif draft.fingerprint in erased:
                self._report.erased += 1
            else:
                if row:  # A different message, under an id that an erased one had.
                    db.execute(items.update().where(items.c.id == row.id).values(import_key=None))
                new.setdefault(line.thread, {})[key] = draft
        for name, messages in new.items():
            if name not in self._thread_ids:
                self._thread_ids[name] = (threads.find(db, name) or threads.create(db, name)).id
            threads.append(db, self._thread_ids[name], list(messages.values()))
            self._report.imported += len(messages)

    def _batches(self, lines: Iterable[Line]) -> Iterator[list[tuple[bytes, Line]]]:
        keyed = ((self._record.keyed_hash(line.thread, line.id), line) for line in lines)
        while batch := list(islice(keyed, _BATCH_LINES)):
            yield batch

    def _draft(self, key: bytes, line: Line) -> Draft:
        return Draft(
            "message",
            line.text,
            ORIGIN_OF_ROLE[line.role],
            time=line.time,
            role=line.role,
            speaker=line.speaker,
            external_id=line.id,
            import_key=key,
            # Neither the file's name nor the owner's zone can change it.
            fingerprint=self._record.keyed_hash(
                line.id, f"{line.time:%Y-%m-%d %H:%M}", line.speaker, line.text
            ),
        )


def erased_among(db: Connection, drafts: Sequence[Draft]) -> set[bytes]:
    """The fingerprints of those drafts that the owner has erased before."""
    tombstones = select(items.c.fingerprint).where(items.c.text.is_(None))
    return {
        fingerprint
        for batch in in_batches([draft.fingerprint for draft in drafts])
        for fingerprint in db.scalars(tombstones.where(items.c.fingerprint.in_(batch)))
    }


def _stored(db: Connection, batch: list[tuple[bytes, Line]]) -> dict[bytes, Row]:
    columns = items.c["import_key", "id", "text", "role", "thread_id"]
    query = select(*columns, schema.threads.c.name).join(
        schema.threads, schema.threads.c.id == items.c.thread_id
    )
    rows = db.execute(query.where(items.c.import_key.in_([key for key, _ in batch])))
    return {row.import_key: row for row in rows}


def _claim_for_owner(db: Connection, item_id: int) -> None:
    """The owner forgot `--me` the first time, and has repeated the import with it."""
    db.execute(items.update().where(items.c.id == item_id).values(role="user", origin="owner"))
    backlog.remove(db, [item_id])  # To be mined again, since it can now speak for the owner.
    backlog.add(db, [dict(db.execute(select(items).where(items.c.id == item_id)).mappings().one())])
    withdrawal.mark_changed(db)
