"""Keeps each card of the owner's address books in memory, as a passage about its person."""

import re
from calendar import month_name
from datetime import date

from sqlalchemy import Connection, select

from ...config.calendars import DavSettings
from ...memory.documents.library import store_version, subjects_of
from ...memory.documents.loaders import passage_drafts
from ...memory.documents.tables import documents, passages
from ...memory.importers.report import ImportReport, LeftOut
from ...memory.reading.content import ODD_ENTRIES
from ...record import withdrawal
from ...record.database import Record, get_property, set_property
from ...record.schema import items
from .dav import DavAccount

_FOLDER, _NAME = "/contacts/", "Contacts"
_VERSION = "contacts_version"
_CARDS = (
    select(items.c.id, items.c.text, documents.c.path)
    .select_from(passages.join(documents).join(items))
    .where(documents.c.path.like(f"{_FOLDER}%/{_NAME}"), items.c.space.is_not(None))
)


def sync_contacts(record: Record, settings: DavSettings) -> ImportReport:
    """Follow the server. Nothing changes here unless all of it could be read."""
    from ...memory.reading.contacts import read_contacts

    account, report = DavAccount(settings, "carddav"), ImportReport(_NAME, kind="document")
    books = {book: account.etags(book) for book in account.collections()}
    listed = sorted(each for etags in books.values() for each in etags.items())
    version = record.keyed_hash(repr(listed)).hex()
    with record.read() as db:
        if get_property(db, _VERSION) == version and all(etag for _, etag in listed):
            return report
    cards = {
        _path(record, card.url): read_contacts(card.text)
        for book, etags in books.items()
        for card in account.cards(book, [*etags])
    }
    for path, content in cards.items():
        drafts, one = passage_drafts(_NAME, content.pages), ImportReport(path)
        for draft in drafts:
            draft.fingerprint, draft.mined = record.keyed_hash(draft.text), False
        with record.write() as db:
            store_version(
                record, db, path, drafts, one, "replace", False, subjects_of(content.pages)
            )
        report.imported += one.imported
        report.leave_out(LeftOut(_NAME, ODD_ENTRIES, each) for each in content.faults)
    standing = {_path(record, url) for url, _ in listed}
    with record.write() as db:
        if gone := [row.id for row in db.execute(_CARDS) if row.path not in standing]:
            withdrawal.retire(db, gone)
        set_property(db, _VERSION, version)
    return report


def birthdays(db: Connection, day: date) -> list[str]:
    """The names of the contacts whose birthday it is."""
    line = f"Birthday: {day.day} {month_name[day.month]}"
    paths = [row.path for row in db.execute(_CARDS.where(items.c.text.contains(line)))]
    cards = db.execute(_CARDS.where(documents.c.path.in_(paths))) if paths else ()
    return [found[1] for row in cards if (found := re.match(r"Contact: (.+)", row.text))]


def _path(record: Record, url: str) -> str:
    return f"{_FOLDER}{record.keyed_hash(url).hex()[:16]}/{_NAME}"
