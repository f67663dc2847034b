"""Imports eml, mbox and Outlook files, oldest mail first, so that each precedes its quotations."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from sqlalchemy import select

from ...record import schema
from ...record.database import Record, select_in
from ..importers.input_files import InputFile, refusal
from ..importers.report import ImportReport, LeftOut
from ..importers.source import Source
from ..index.indexer import Progress
from ..reading.content import UnreadableDocument
from ..reading.mail.files import MboxEntry, is_mbox, mbox_entries, parse_file
from ..reading.mail.parsing import Mail
from ..reading.reader import check_size
from .conversations import FORMAT, IncomingMail, MailStore, in_mail_batches

_DELIVERY_HEADERS = ("received", "delivered-to", "return-path")


@dataclass(frozen=True, slots=True)
class _Place:
    """Where one mail is."""

    time: datetime
    file: InputFile
    read: Callable[[], Mail]


class MailImport:
    """The import of the mail files at one path. Nothing is stored until `store`."""

    def __init__(self, record: Record, source: Source, stack: ExitStack) -> None:
        self._record, self._options = record, source.options
        self.report = ImportReport(str(source.path), format=FORMAT)
        options = source.options
        self._store = MailStore(
            record,
            self.report,
            options.ocr_languages,
            options.zone,
            include_erased=options.include_erased,
        )
        self.claimed = self._store.claimed
        self.places: list[_Place] = []
        self._senders, self._has_owner = Counter[str](), False
        for file in source.mails:
            with source.trying(file):
                self.places += _places_in(file, stack)

    def store(self, progress: Progress) -> ImportReport:
        done, touched = 0, set[int]()
        for batch in in_mail_batches(self._arrivals()):
            touched |= self._store.add(batch)
            done += len(batch)
            progress(f"Storing {Path(self.report.path).name}", done, len(self.places))
        with self._record.read() as db:
            names = select_in(db, select(schema.threads.c.name), schema.threads.c.id, touched)
            self.report.threads = [name for (name,) in names if name]
        if len(self._senders) > 1 and not self._has_owner:
            likely = ", ".join(name for name, _ in self._senders.most_common(5))
            self.report.notes.append(
                f"None is marked as yours. If you are one of {likely}, import it again with --me."
            )
        return self.report

    def _arrivals(self) -> Iterator[IncomingMail]:
        for place in sorted(self.places, key=lambda each: each.time):
            try:
                mail = place.read()
            except UnreadableDocument as error:
                name = f"the mail of {place.time:%Y-%m-%d %H:%M} in {place.file.path.name}"
                self.report.leave_out([LeftOut(name, "mails that could not be read", error.cause)])
                continue
            names = filter(None, [mail.sender.name, mail.sender.address])
            is_owners = any(map(self._options.is_me, names)) and _was_sent(mail, place.file)
            self._has_owner |= is_owners
            self._senders[mail.sender.address or mail.sender.name] += 1
            yield IncomingMail(mail, mail.time or place.time, is_owners)


def _was_sent(mail: Mail, file: InputFile) -> bool:
    """Whether this is the sender's own copy. Anyone can deliver a mail with the owner's name."""
    # Takeout writes these two lines above any that a sender could.
    if list(mail.headers)[:2] == ["x-gm-thrid", "x-gmail-labels"]:
        if "Sent" in map(str.strip, mail.headers["x-gmail-labels"].split(",")):
            return True
    elif any(part.lower().startswith("sent") for part in file.path.parts[-2:]):
        return True
    return mail.headers.keys().isdisjoint(_DELIVERY_HEADERS)


def _places_in(file: InputFile, stack: ExitStack) -> list[_Place]:
    if is_mbox(file.head):
        path = stack.enter_context(file.on_disk())
        with path.open("rb") as stream:
            return [
                _Place(each.time or file.modified, file, partial(_from_mbox, path, each))
                for each in mbox_entries(stream)
            ]
    try:
        return [_Place(_whole(file).time or file.modified, file, partial(_whole, file))]
    except UnreadableDocument as error:
        raise refusal(file.path, error.cause) from None


def _from_mbox(path: Path, entry: MboxEntry) -> Mail:
    with path.open("rb") as stream:
        return entry.read(stream)


def _whole(file: InputFile) -> Mail:
    check_size(file.size)
    with file.open() as stream:
        return parse_file(stream.read())
