"""Stores a document as passages. A new version replaces the old one; a namesake does not."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, tzinfo

from sqlalchemy import Connection, select

from ...config.errors import one_line
from ...config.limits import storable
from ...models.tokens import count_tokens
from ...record import withdrawal
from ...record.database import Record, in_batches
from ...record.details import DocumentDetail
from ...record.schema import items
from ...record.storing import Draft, set_detail, store
from ..importers.batch import lost_words, stored_alike
from ..importers.choices import Choices, SameName
from ..importers.entries import InputFile
from ..importers.report import ImportReport
from ..importers.times import parse_time
from ..index.indexer import Progress
from ..index.vectors import pieces_of
from .loaders import format_of, read_pages
from .namesakes import Stored, given_path, placement
from .tables import barred_sentences, documents, passages

_PASSAGE_TOKENS = 130
_GLIMPSE_CHARS = 60
_SENTENCE_END = re.compile(r"(?<=[.!?] )|(?<=[\n。！？])")
_FRONT_MATTER = re.compile(r"---\n(.*?)\n---", re.DOTALL)
_STATED_DATE = re.compile(r"""^(?:date|created) *: *["']?([^"'\n]+)""", re.I | re.M)
_DAILY_NOTE = re.compile(r"\d{4}[-_]\d\d[-_]\d\d(?!\d)")


class DocumentImport:
    """Making it reads the file; nothing is stored until `store`."""

    def __init__(self, record: Record, entry: InputFile, choices: Choices) -> None:
        self._record, self._path, self._choices = record, entry.path, choices
        self.report = ImportReport(str(entry.path), kind="document", format=format_of(entry))
        pages, name = read_pages(entry), storable(entry.path.name)
        time = _date_of(name, pages[0].text, choices.zone) or entry.modified
        self._drafts = [
            Draft(
                "document",
                text,
                "external",
                time=time,
                fingerprint=record.keyed_hash(text),
                detail=DocumentDetail(file=name, page=page.number or None),
            )
            for page in pages
            for text in filter(None, cut_passages(page.text))
        ]

    def store(self, progress: Progress) -> ImportReport:
        path, choices = storable(str(self._path.resolve())), self._choices
        options = (choices.same_name, choices.include_erased)
        with self._record.write() as db:
            store_version(self._record, db, path, self._drafts, self.report, *options)
        progress(f"Storing {self._path.name}", 1, 1)
        return self.report


def store_version(
    record: Record,
    db: Connection,
    path: str,
    drafts: list[Draft],
    report: ImportReport,
    same_name: SameName,
    include_erased: bool = False,
) -> None:
    """Make these the passages of the document at `path`, or of a namesake beside it."""
    if not include_erased:
        drafts = _without_erased(record, db, path, drafts, report)
    place = placement(db, path, [each.text for each in drafts], same_name)
    document_id = _document_id(db, place.path)
    live = (
        select(items.c.fingerprint, items.c.id, items.c.text, items.c.detail)
        .join(passages)
        .where(passages.c.document_id == document_id, items.c.space.is_not(None))
    )
    old = {row.fingerprint: row for row in db.execute(live)}
    new = []
    for fingerprint, draft in {each.fingerprint: each for each in drafts}.items():
        if fingerprint in old and not lost_words(old[fingerprint], draft):
            row = old.pop(fingerprint)
            # Unchanged, it keeps its id and its facts, but may have moved to another page.
            report.already_stored += 1
            set_detail(db, row.id, (draft.detail or DocumentDetail()).replacing(row.detail))
        else:
            new.append(draft)
    if new:
        rows = [{"item_id": key, "document_id": document_id} for key in store(db, new)]
        db.execute(passages.insert(), rows)
    replaced = [row.id for row in old.values()]
    if place.replaces:
        replaced += place.replaces.passages
    if replaced:
        withdrawal.retire(db, replaced)
    report.imported, report.replaced = len(new), len(replaced)
    if place.beside and new:
        report.notes.append(_both_stay(place.beside))


def _both_stay(earlier: Stored) -> str:
    start = one_line(earlier.passages[min(earlier.passages)], _GLIMPSE_CHARS)
    return (
        f"An earlier document of this name, which begins “{start}”, stays too. "
        "To replace that one, import this again with --replace."
    )


def _without_erased(
    record: Record, db: Connection, path: str, drafts: list[Draft], report: ImportReport
) -> list[Draft]:
    alike = stored_alike(db, drafts)
    erased = {key for key, rows in alike.items() if any(row.text is None for row in rows)}
    barred = set(db.scalars(select(barred_sentences.c.hash)))
    kept = []
    for draft in drafts:
        rows = alike.get(draft.fingerprint, ())
        if blanked := next((row.text for row in rows if lost_words(row, draft)), None):
            report.erased += 1
            kept.append(replace(draft, text=blanked))
            continue
        allowed = [each for each, key in _sentences(record, path, draft.text) if key not in barred]
        text = "" if draft.fingerprint in erased else "".join(allowed).strip()
        report.erased += text != draft.text
        if text:
            kept.append(replace(draft, text=text, fingerprint=record.keyed_hash(text)))
    return kept


def bar_sentences(record: Record, db: Connection, left: Mapping[int, str]) -> None:
    """An edit elsewhere in a file changes its passages, so what is erased is noted by sentence.

    `left` has what remains of each item that is being erased.
    """
    erased = select(items.c.id, documents.c.path, items.c.text).select_from(
        passages.join(documents).join(items)
    )
    keys = {
        key
        for batch in in_batches([*left])
        for row in db.execute(erased.where(items.c.id.in_(batch), items.c.text.is_not(None)))
        for sentence, key in _sentences(record, row.path, row.text)
        if sentence.strip() not in left[row.id]
    }
    if keys := keys.difference(db.scalars(select(barred_sentences.c.hash))):
        db.execute(barred_sentences.insert(), [{"hash": key} for key in keys])


def _date_of(name: str, text: str, zone: tzinfo) -> datetime | None:
    """What a note says of itself. Copying a file changes the time that the disk has for it."""
    head = _FRONT_MATTER.match(text)
    for stated in [*_STATED_DATE.findall(head[1] if head else ""), *_DAILY_NOTE.findall(name)]:
        with suppress(ValueError):
            return parse_time(stated.replace("_", "-"), zone)
    return None


def _sentences(record: Record, path: str, text: str) -> list[tuple[str, bytes]]:
    path = given_path(path)
    return [(each, record.keyed_hash(path, *each.split())) for each in _SENTENCE_END.split(text)]


def _document_id(db: Connection, path: str) -> int:
    known = db.scalar(select(documents.c.id).where(documents.c.path == path))
    return (
        known
        or db.execute(documents.insert().returning(documents.c.id), {"path": path}).scalar_one()
    )


def cut_passages(text: str) -> Iterator[str]:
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
