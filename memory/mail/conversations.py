"""Stores mails as the messages of conversations, each once, whether from a file or a server.

A message holds its sender's own words. Its attachments, and whatever it quotes that its
conversation does not have, are documents made from it, so they are never the owner's word.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from functools import partial
from typing import Literal

from sqlalchemy import Connection, Row, select

from ...config.limits import MESSAGE_CHARS, storable
from ...config.wording import counted
from ...record.database import Record, select_in
from ...record.details import MessageDetail
from ...record.items import BLANK, FILE_NAME, ORIGIN_OF_ROLE, load_item
from ...record.schema import items, threads
from ...record.storing import LAST_ID, Draft, rewrite, store
from ..documents.loaders import passage_drafts
from ..importers import storing
from ..importers.base import label
from ..importers.history import claim_for_owner
from ..importers.report import ImportReport, LeftOut
from ..reading.content import PICTURES, Page, UnreadableDocument
from ..reading.mail.files import mail_text
from ..reading.mail.history import QuotedPart, comparable, split_history, unknown_history
from ..reading.mail.parsing import MAILER, Address, Mail
from ..reading.reader import read_document

FORMAT = "Mail"
QUOTED = "Quoted or forwarded mail"
"""Stands for a file's name in the passages of a mail's history."""

MailSource = Literal["file", "server"]

_BATCH_MAILS = 500
_BATCH_BYTES = 20_000_000
_SHOWN_RECIPIENTS = 10
_PLAIN_ADDRESS = re.compile(r"[\w.+='-]{1,64}@[\w.-]{1,100}")
_ALIKE = select(
    *items.c["id", "import_key", "fingerprint", "text", "role", "thread_id"], threads.c.name
).outerjoin(threads, threads.c.id == items.c.thread_id)
_SAID = select(*items.c["thread_id", "text"]).where(
    (items.c.kind == "message") | (FILE_NAME == QUOTED) | items.c.text.is_(None)
)


@dataclass(frozen=True, kw_only=True)
class MailDetail(MessageDetail):
    """Of a `message` that is a mail."""

    mail: MailSource | None = None
    """Where it came from. Any other message has none."""
    bulk: bool = False
    """Whether a list or a program sent it. It is found by search, and never mined."""


@dataclass(frozen=True)
class IncomingMail:
    """A mail that is to be stored."""

    mail: Mail
    time: datetime
    is_owners: bool
    """Whether the owner wrote it, which its From line alone does not show."""


@dataclass
class _Entry:
    """A mail on its way into the record."""

    arrival: IncomingMail
    message: Draft
    history: list[QuotedPart]
    keys: list[bytes]
    """Of the mails that it answers, oldest first, and last its own."""
    documents: list[Draft] = field(default_factory=list)


@dataclass
class _Conversation:
    """The new mails of one thread, which may not exist yet."""

    thread_id: int | None
    entries: list[_Entry] = field(default_factory=list)


def in_mail_batches(arrivals: Iterable[IncomingMail]) -> Iterator[list[IncomingMail]]:
    batch, size = [], 0
    for each in arrivals:
        batch.append(each)
        size += each.mail.size
        if len(batch) >= _BATCH_MAILS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def mail_key(record: Record, message_id: str) -> bytes:
    """The fingerprint of the mail with this Message-ID, which outlasts its erasure."""
    return record.keyed_hash(FORMAT, storable(message_id))


class MailStore:
    """Stores batches of mails, and counts in `report` what became of them."""

    def __init__(
        self,
        record: Record,
        report: ImportReport,
        ocr_languages: str,
        zone: tzinfo,
        *,
        source: MailSource = "file",
        include_erased: bool = False,
    ) -> None:
        self._record, self.report, self._include_erased = record, report, include_erased
        self._read = partial(read_document, ocr_languages=ocr_languages, zone=zone)
        self._source: MailSource = source
        self.claimed: list[int] = []
        """Mails stored earlier that are now known to be the owner's."""

    def add(
        self,
        arrivals: Sequence[IncomingMail],
        then: Callable[[Connection, int], None] | None = None,
    ) -> set[int]:
        """Store those that are new. Returns the ids of the threads that grew.

        `then` is called in the same transaction, with the last id from before it.
        """
        entries = [self._entry(each) for each in arrivals]
        # Attachments are slow to read, so that is done before the transaction.
        if attached := [x for x in entries if x.arrival.mail.files or x.arrival.mail.forwarded]:
            with self._record.read() as db:
                alike = self._alike(db, attached)
            for entry in attached:
                rows = alike[entry.keys[-1]]
                if not (_copy_of(entry, rows) or self._was_erased(rows)):
                    entry.documents += self._attachments(entry.arrival.mail)
        with self._record.write() as db:
            alike = self._alike(db, entries)
            conversations = self._conversations(db, self._new_among(db, entries, alike), alike)
            self._keep_history(db, conversations, alike)
            before, grown = db.execute(LAST_ID).scalar_one(), self._store(db, conversations)
            if then:
                then(db, before)
        return grown

    def _entry(self, arrival: IncomingMail) -> _Entry:
        mail = arrival.mail
        own, history = split_history(mail.body)
        # In a reply, the subject and the names of files may be someone else's words.
        is_mixed = arrival.is_owners and mail.continues
        if is_mixed and mail.topic:
            history.insert(0, QuotedPart(mail.topic))
        if len(own) > MESSAGE_CHARS:
            own, history = own[:MESSAGE_CHARS], [*history, QuotedPart(own[MESSAGE_CHARS:])]
        text = "\n\n".join(filter(None, ["" if is_mixed else mail.subject, own]))
        words = storable(" ".join(mail.body.split()))
        origin = storable(mail.sender.address.lower()), storable(mail.subject)
        own_key = mail_key(self._record, mail.id or f"{origin} {mail.time} {words}")
        role = "other"
        if arrival.is_owners:
            role = "assistant" if mail.headers.get("x-mailer", "").strip() == MAILER else "user"
        message = Draft(
            "message",
            f"{text}\n\n{_envelope(mail, names_files=not is_mixed)}".strip(),
            ORIGIN_OF_ROLE[role],
            time=arrival.time,
            role=role,
            speaker=label(mail.sender.name or mail.sender),
            external_id=label(mail.id) or None,
            # Anyone can give a mail another's id, so a copy must have its words too.
            import_key=self._record.keyed_hash(own_key.hex(), *origin, words),
            fingerprint=own_key,
            detail=MailDetail(mail=self._source, bulk=mail.is_bulk),
            mined=not mail.is_bulk,
        )
        keys = [*(mail_key(self._record, each) for each in mail.references), own_key]
        return _Entry(arrival, message, history, keys)

    def _alike(self, db: Connection, entries: list[_Entry]) -> dict[bytes, list[Row]]:
        """The stored mails that these are or answer."""
        found = defaultdict[bytes, list[Row]](list)
        for row in select_in(db, _ALIKE, items.c.fingerprint, {k for x in entries for k in x.keys}):
            found[row.fingerprint].append(row)
        return found

    def _was_erased(self, rows: list[Row]) -> bool:
        return not self._include_erased and any(row.text is None for row in rows)

    def _new_among(
        self, db: Connection, entries: list[_Entry], alike: dict[bytes, list[Row]]
    ) -> list[_Entry]:
        new: dict[bytes | None, _Entry] = {}
        for entry in entries:
            rows, key = alike[entry.keys[-1]], entry.message.import_key
            if copy := _copy_of(entry, rows):
                self.report.already_stored += 1
                if copy.role == "other" and entry.message.role == "user":
                    if BLANK not in copy.text and copy.text != entry.message.text:
                        rewrite(db, load_item(db, copy.id), storable(entry.message.text))
                    claim_for_owner(db, copy.id)
                    self.claimed.append(copy.id)
            elif self._was_erased(rows):
                self.report.erased += 1
            elif key in new:
                self.report.already_stored += 1
                if entry.arrival.is_owners:
                    new[key] = entry
            else:
                if rows:  # The key that an erased copy had.
                    erased = items.update().where(items.c.import_key == key)
                    db.execute(erased.values(import_key=None))
                new[key] = entry
        return list(new.values())

    def _conversations(
        self, db: Connection, entries: list[_Entry], alike: dict[bytes, list[Row]]
    ) -> list[_Conversation]:
        """Put each mail with the nearest that it answers, or with others that answer the same."""
        ends = list({key for each in entries for key in (each.keys[0], each.keys[-1])})
        thread_of = storing.known_threads(db, ends)
        thread_of |= {key: row.thread_id for key, rows in alike.items() for row in rows if row.name}
        stored = {each: _Conversation(each) for each in thread_of.values()}
        by_key = {key: stored[each] for key, each in thread_of.items()}
        found = list(stored.values())
        for entry in entries:
            conversation = next((by_key[key] for key in entry.keys[::-1] if key in by_key), None)
            if conversation is None:
                found.append(conversation := _Conversation(None))
            conversation.entries.append(entry)
            by_key.update(dict.fromkeys(entry.keys, conversation))
        return [each for each in found if each.entries]

    def _keep_history(
        self, db: Connection, conversations: list[_Conversation], alike: dict[bytes, list[Row]]
    ) -> None:
        """Give each mail the passages of its history that its conversation does not have."""
        quoting = [each for each in conversations if any(x.history for x in each.entries)]
        said = defaultdict[int | None, list[str | None]](list)
        for row in select_in(db, _SAID, items.c.thread_id, [x.thread_id or 0 for x in quoting]):
            said[row.thread_id].append(row.text)
        for conversation in quoting:
            texts = said[conversation.thread_id]
            known = "".join(map(comparable, filter(None, texts)))
            for entry in conversation.entries:
                quoted = unknown_history(entry.history, known)
                answered = (row.text for key in entry.keys for row in alike[key])
                if quoted and not self._include_erased and _lost_words([*texts, *answered]):
                    self.report.skip("quotations of mail that was erased")
                elif quoted:
                    entry.documents += passage_drafts(QUOTED, [Page(None, quoted)])
                known += comparable(entry.message.text + quoted)

    def _attachments(self, mail: Mail) -> list[Draft]:
        drafts, left_out = [], Counter[str]()
        for inner in mail.forwarded:
            drafts += passage_drafts(QUOTED, [Page(None, mail_text(inner, self._read, left_out))])
        for file in mail.files:
            if file.decorates:
                left_out[PICTURES] += 1
                continue
            try:
                content = self._read(file.name, file.data)
            except UnreadableDocument as error:
                name = f"{file.name}, attached to “{label(mail.subject)}”"
                self.report.leave_out(
                    [LeftOut(name, "attachments that could not be read", error.cause)]
                )
            else:
                drafts += passage_drafts(label(file.name), content.pages)
                left_out.update(content.left_out)
        for reason, count in left_out.items():
            self.report.skip(reason, count)
        return drafts

    def _store(self, db: Connection, conversations: list[_Conversation]) -> set[int]:
        opened = [each for each in conversations if not each.thread_id]
        titles = [
            (label(f"{FORMAT}: {first.mail.topic or 'Untitled'}"), first.time)
            for first in (each.entries[0].arrival for each in opened)
        ]
        for conversation, thread_id in zip(opened, storing.new_threads(db, titles), strict=True):
            conversation.thread_id = thread_id
        by_thread = {each.thread_id or 0: each.entries for each in conversations}
        entries = [entry for each in by_thread.values() for entry in each]
        messages = {key: [entry.message for entry in each] for key, each in by_thread.items()}
        ids = storing.append_all(db, messages)
        storing.note_threads(db, {x.keys[0]: key for key, each in by_thread.items() for x in each})
        documents = [
            replace(
                draft,
                time=entry.message.time,
                thread_id=entry.message.thread_id,
                audience=entry.message.audience,
                fingerprint=self._record.keyed_hash(draft.text),
                derived_from=[message_id],
                mined=entry.message.mined,
            )
            for entry, message_id in zip(entries, ids, strict=True)
            for draft in entry.documents
        ]
        alike = storing.stored_alike(db, documents)
        if kept := [each for each in documents if not self._was_erased(alike[each.fingerprint])]:
            store(db, kept)
        self.report.skip("passages that were erased before", len(documents) - len(kept))
        self.report.imported += len(entries)
        return set(by_thread)


def _copy_of(entry: _Entry, rows: list[Row]) -> Row | None:
    return next((x for x in rows if x.text and x.import_key == entry.message.import_key), None)


def _lost_words(texts: list[str | None]) -> bool:
    return any(text is None or BLANK in text for text in texts)


def _envelope(mail: Mail, *, names_files: bool) -> str:
    """A message's last line. Addresses stand in the text, where search and erasure find them."""
    line = "Mail"
    for word, people in (("from", [mail.sender]), ("to", mail.to), ("cc", mail.cc)):
        if listed := _listed(people):
            line += f" {word} {listed}"
    if (listed := _listed(mail.reply_to)) and listed != mail.sender.address:
        line += f", replies go to {listed}"
    names = [label(each.name) for each in mail.files if not each.decorates]
    if names:
        line += f", with {', '.join(names) if names_files else counted(len(names), 'file')}"
    return f"[{line}]"


def _listed(people: list[Address]) -> str:
    plain = [each.address for each in people if _PLAIN_ADDRESS.fullmatch(each.address)]
    more = f" and {len(plain) - _SHOWN_RECIPIENTS} more" if plain[_SHOWN_RECIPIENTS:] else ""
    return ", ".join(plain[:_SHOWN_RECIPIENTS]) + more
