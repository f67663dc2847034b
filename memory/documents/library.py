"""Stores a document as passages. Importing a changed file replaces its old version."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import Connection, select

from ...config.errors import InputError
from ...config.limits import storable
from ...models.tokens import count_tokens
from .. import withdrawal
from ..importers.importer import ImportReport, erased_among
from ..index.indexer import Progress
from ..index.pieces import pieces_of
from ..record.database import Record
from ..record.schema import documents, items, passages
from ..storing import Draft, store
from .loaders import Format, read_pages

_PASSAGE_TOKENS = 130


class DocumentImport:
    """Making it reads the file; nothing is stored until `store`."""

    def __init__(self, record: Record, path: Path, form: Format) -> None:
        self._record, self._path = record, path
        time = datetime.fromtimestamp(path.stat().st_mtime, UTC)
        name = storable(path.name)
        self._drafts = [
            Draft(
                "document",
                text,
                "external",
                time=time,
                fingerprint=record.keyed_hash(text),
                detail={"file": name, **({"page": page.number} if page.number else {})},
            )
            for page in read_pages(path, form)
            for text in filter(None, _passages(page.text))
        ]

    def store(self, progress: Progress) -> ImportReport:
        report = ImportReport(str(self._path), kind="document")
        with self._record.write() as db:
            document_id = _document_id(db, storable(str(self._path.resolve())))
            live = (
                select(items.c.fingerprint, items.c.id)
                .join(passages)
                .where(passages.c.document_id == document_id, items.c.space.is_not(None))
            )
            old = {row.fingerprint: row.id for row in db.execute(live)}
            erased, new = erased_among(db, self._drafts), []
            for fingerprint, draft in {each.fingerprint: each for each in self._drafts}.items():
                if item_id := old.pop(fingerprint, None):
                    # Unchanged, it keeps its id and its facts, but may have moved to another page.
                    report.already_stored += 1
                    db.execute(
                        items.update().where(items.c.id == item_id).values(detail=draft.detail)
                    )
                elif fingerprint in erased:
                    report.erased += 1
                else:
                    new.append(draft)
            if new:
                rows = [{"item_id": key, "document_id": document_id} for key in store(db, new)]
                db.execute(passages.insert(), rows)
            if old:
                withdrawal.retire(db, list(old.values()))
            report.imported, report.replaced = len(new), len(old)
        progress(f"Storing {self._path.name}", 1, 1)
        return report


def passages_of(db: Connection, name: str) -> list[int]:
    """Of the document with this path or file name, earlier versions included."""
    paths = {row.id: Path(row.path) for row in db.execute(select(documents)) if row.path}
    wanted = Path(name).expanduser().resolve()
    found = [key for key, path in paths.items() if path == wanted]
    found = found or [key for key, path in paths.items() if path.name == name]
    if not found:
        raise InputError(f"No document named {name!r} was imported.")
    if len(found) > 1:
        raise InputError(
            f"{name!r} could be {' or '.join(str(paths[key]) for key in found)}. Give its path."
        )
    return list(db.scalars(select(passages.c.item_id).where(passages.c.document_id == found[0])))


def _document_id(db: Connection, path: str) -> int:
    known = db.scalar(select(documents.c.id).where(documents.c.path == path))
    return (
        known
        or db.execute(documents.insert().returning(documents.c.id), {"path": path}).scalar_one()
    )


def _passages(text: str) -> Iterator[str]:
    """Cut at paragraphs first, so that an edit in one place leaves most passages as they were."""
    passage = ""
    for paragraph in text.split("\n\n"):
        for start, stop in pieces_of(paragraph):
            if count_tokens(passage) >= _PASSAGE_TOKENS:
                yield passage.strip()
                passage = ""
            passage += paragraph[start:stop]
        passage += "\n\n"
        if count_tokens(passage) >= _PASSAGE_TOKENS // 2:
            yield passage.strip()
            passage = ""
    if passage.strip():
        yield passage.strip()
