"""Stores a document as passages, and finds them again.

A document is known by its path. A new version replaces the old one; another document of the same
name is kept in a numbered folder beside that path.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from sqlalchemy import Connection, select

from ...config.errors import InputError, one_line
from ...config.limits import storable
from ...config.paths import user_path
from ...record import withdrawal
from ...record.database import Record, select_in
from ...record.details import DocumentDetail
from ...record.items import FILE_NAME, load_items
from ...record.schema import items, sources
from ...record.storing import Draft, set_detail, store
from ..entities.links import Named, link
from ..importers.base import ImportOptions, SameName
from ..importers.input_files import InputFile, refusal
from ..importers.report import ImportReport, LeftOut
from ..importers.storing import lost_words, stored_alike
from ..index.indexer import Progress
from ..index.terms import folded
from ..reading.content import ODD_ENTRIES, DocumentContent, Page, UnreadableDocument
from ..reading.reader import check_size, read_document
from .loaders import cut_passages, passage_drafts
from .note_dates import stated_date
from .tables import barred_sentences, documents, passages

_FOLDER = "namesake-"
_NUMBERED = re.compile(rf"[\\/]{_FOLDER}\d+(?=[\\/][^\\/]+$)")
# Short words are left out, since any two texts share them. Unspaced scripts go by pairs.
_WORD = re.compile(r"(?=([\u2e80-\u9fff]{2}))|([^\W\u2e80-\u9fff]{4,})")
_SHARED_BY_A_VERSION = 0.5

_GLIMPSE_CHARS = 60
_ANY_FILE = ""
_SENTENCE_END = re.compile(r"(?<=[.!?] )|(?<=[\n。！？])")

_CHOICE_CHARS = 40


@dataclass(frozen=True)
class _StoredDocument:
    path: str
    passages: dict[int, str]


@dataclass(frozen=True)
class _Placement:
    path: str
    """Where the new text is stored. Whatever is there now is its last version."""
    replaces: _StoredDocument | None = None
    """Another document that it replaces, though it was itself stored before."""
    beside: _StoredDocument | None = None
    """The namesake most like it, which stays."""


def _placement(db: Connection, path: str, texts: Sequence[str], same_name: SameName) -> _Placement:
    """Tell a new version from another document that comes under the same name."""
    stored = _namesakes(db, path)
    same = next((each for each in stored if {*each.passages.values()} == {*texts}), None)
    others = [each for each in stored if each is not same]
    if not others:
        return _Placement(same.path if same else path)
    words = _words(texts)
    nearest = max(others, key=lambda each: (_shared(each, words), max(each.passages)))
    if same:
        return _Placement(same.path, replaces=nearest if same_name == "replace" else None)
    is_version = same_name == "update" and _shared(nearest, words) >= _SHARED_BY_A_VERSION
    if is_version or same_name == "replace":
        return _Placement(nearest.path)
    taken, given = {each.path for each in stored}, Path(path)
    free = (str(given.parent / f"{_FOLDER}{number}" / given.name) for number in count(2))
    return _Placement(next(each for each in free if each not in taken), beside=nearest)


def _given_path(path: str) -> str:
    """The path under which the document came, whether or not it is a namesake."""
    return _NUMBERED.sub("", path)


def _namesakes(db: Connection, path: str) -> list[_StoredDocument]:
    numbered = str(Path(path).parent / _FOLDER)
    # A range, so that the index on the path is used.
    near = (documents.c.path == path) | documents.c.path.between(numbered + "0", numbered + "z")
    live = select(documents.c.path, items.c.id, items.c.text).select_from(
        passages.join(documents).join(items)
    )
    ours = [each for each in db.scalars(select(documents.c.path).where(near)) if each]
    ours = [each for each in ours if each == path or _given_path(each) == path]
    found: dict[str, dict[int, str]] = {}
    for row in db.execute(live.where(documents.c.path.in_(ours), items.c.space.is_not(None))):
        found.setdefault(row.path, {})[row.id] = row.text
    return [_StoredDocument(*each) for each in found.items()]


def _words(texts: Sequence[str]) -> set[str]:
    return {pair or word for text in texts for pair, word in _WORD.findall(folded(text))}


def _shared(old: _StoredDocument, words: set[str]) -> float:
    """The share of the shorter one's words that both have."""
    had = _words([*old.passages.values()])
    return len(had & words) / min(len(had), len(words)) if had and words else 1


class DocumentImport:
    """The import of one document. It is read at once, and nothing is stored until `store`."""

    def __init__(self, record: Record, file: InputFile, options: ImportOptions) -> None:
        self._record, self._path, self._options = record, file.path, options
        content, name = _content_of(file, options), storable(file.path.name)
        self.report = ImportReport(str(file.path), kind="document", format=content.format)
        report_omissions(self.report, name, content)
        note = content.text if content.format in ("text", "html") else ""
        time = stated_date(name, note, options) or file.modified
        self._drafts = passage_drafts(name, content.pages, time)
        for draft in self._drafts:
            draft.fingerprint = record.keyed_hash(draft.text)
        self._subjects = subjects_of(content.pages)

    def store(self, progress: Progress) -> ImportReport:
        path, options = storable(str(self._path.resolve())), self._options
        with self._record.write() as db:
            store_version(
                self._record,
                db,
                path,
                self._drafts,
                self.report,
                options.same_name,
                options.include_erased,
                self._subjects,
            )
        progress(f"Storing {self._path.name}", 1, 1)
        return self.report


def _content_of(file: InputFile, options: ImportOptions) -> DocumentContent:
    try:
        check_size(file.size)
        with file.open() as stream:
            data = stream.read()
        return read_document(file.path.name, data, options.ocr_languages, options.zone)
    except UnreadableDocument as error:
        raise refusal(file.path, error.cause) from None


def report_omissions(report: ImportReport, name: str, content: DocumentContent) -> None:
    for what, number in content.left_out.items():
        report.skip(what, number)
    report.leave_out(LeftOut(name, ODD_ENTRIES, each) for each in content.faults)
    report.notes += content.notes


def subjects_of(pages: Iterable[Page]) -> dict[str, Named]:
    """Whom each contact card is about, by its first passage."""
    return {
        next(cut_passages(page.text)): Named(about.name, about.type, about.nicknames)
        for page in pages
        if (about := page.subject)
    }


def store_version(
    record: Record,
    db: Connection,
    path: str,
    drafts: list[Draft],
    report: ImportReport,
    same_name: SameName,
    include_erased: bool = False,
    subjects: Mapping[str, Named] | None = None,
) -> None:
    """Make these the passages of the document at `path`, or of a namesake beside it."""
    if not include_erased:
        drafts = _without_erased(record, db, path, drafts, report)
    place = _placement(db, path, [each.text for each in drafts], same_name)
    document_id = db.scalar(select(documents.c.id).where(documents.c.path == place.path))
    if not document_id:
        document_id = db.scalar(documents.insert().returning(documents.c.id), {"path": place.path})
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
        ids = store(db, new)
        db.execute(passages.insert(), [{"item_id": key, "document_id": document_id} for key in ids])
        for key, draft in zip(ids, new, strict=True):
            if subjects and draft.text in subjects:
                link(db, key, [subjects[draft.text]])
    replaced = [row.id for row in old.values()]
    if place.replaces:
        replaced += place.replaces.passages
    if replaced:
        withdrawal.retire(db, replaced)
    report.imported, report.replaced = len(new), len(replaced)
    if place.beside and new:
        earlier = place.beside.passages
        start = one_line(earlier[min(earlier)], _GLIMPSE_CHARS)
        report.notes.append(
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
        allowed = [
            each
            for each in _SENTENCE_END.split(draft.text)
            if barred.isdisjoint(_sentence_key(record, x, each) for x in (path, _ANY_FILE))
        ]
        text = "" if draft.fingerprint in erased else "".join(allowed).strip()
        if text != draft.text:
            report.erased += 1
        if text:
            kept.append(replace(draft, text=text, fingerprint=record.keyed_hash(text)))
    return kept


def bar_sentences(record: Record, db: Connection, left: Mapping[int, str]) -> None:
    """Keep erased sentences from being imported again.

    An edit elsewhere in a file changes its passages, so what is erased is noted by sentence.
    One that lost words is barred in any file. Those of a whole passage are barred only in their
    own, since another contract may have the same clauses.

    `left` has what remains of each item that is being erased.
    """
    erased = select(items.c.id, documents.c.path, items.c.text).select_from(
        passages.join(documents).join(items)
    )
    keys = {
        _sentence_key(record, _ANY_FILE if left[row.id] else row.path, sentence)
        for row in select_in(db, erased.where(items.c.text.is_not(None)), items.c.id, left)
        for sentence in _SENTENCE_END.split(row.text)
        if sentence.strip() not in left[row.id]
    }
    if keys := keys.difference(db.scalars(select(barred_sentences.c.hash))):
        db.execute(barred_sentences.insert(), [{"hash": key} for key in keys])


def _sentence_key(record: Record, path: str, sentence: str) -> bytes:
    return record.keyed_hash(_given_path(path), *sentence.split())


def passages_of(db: Connection, name: str) -> list[int]:
    """The passages of the document or attachment with this path or name, old versions too."""
    paths = {row.id: Path(row.path) for row in db.execute(select(documents)) if row.path}
    wanted = user_path(name).resolve()
    exact = [key for key, path in paths.items() if path == wanted]
    named = exact or [key for key, path in paths.items() if path.name == name]
    of_document = select(passages.c.item_id)
    found = {
        str(paths[key]): list(db.scalars(of_document.where(passages.c.document_id == key)))
        for key in named
    }
    if not exact:
        found |= _attached(db, name)
    if not found:
        raise InputError(f"No document named {name!r} was imported or attached.")
    if len(found) > 1:
        choices = (f"{where} (“{_start_of(db, ids)}”)" for where, ids in found.items())
        raise InputError(
            f"{name!r} could be {' or '.join(choices)}. Give its path, or its message's id."
        )
    return next(iter(found.values()))


def _attached(db: Connection, name: str) -> dict[str, list[int]]:
    """The passages of each attachment with that name, by where it is."""
    is_named = (items.c.kind == "document", name == FILE_NAME)
    query = select(sources.c.source_id, items.c.id).join(sources, sources.c.item_id == items.c.id)
    found = defaultdict(list)
    for message_id, item_id in db.execute(query.where(*is_named, sources.c.derived)):
        found[f"attached to message {message_id}"].append(item_id)
    return found


def _start_of(db: Connection, ids: list[int]) -> str:
    texts = (item.text for _, item in sorted(load_items(db, ids).items()))
    return one_line(next(filter(None, texts), "…"), _CHOICE_CHARS)
