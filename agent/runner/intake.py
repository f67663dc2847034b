"""An `Incoming` as it is kept in the record while it waits, and as it opens a run."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from sqlalchemy import Connection

from ...config.limits import checked_name, storable
from ...record import submissions, threads, turns
from ...record.database import Record
from ...record.details import DocumentDetail
from ...record.incoming import Attachment, Incoming, Quoted, Submission
from ...record.items import Item, Origin
from ...record.old_branches import Leaving
from ...record.runs import ledger
from ...record.runs.run import Driver, Run, Terms
from ...record.storing import Draft
from ...record.submissions import SubmissionRow
from ...record.threads import Thread
from ...record.turns import Opening, Retry, checked_message
from .attachments import ATTACHMENT_BYTES, ATTACHMENTS, AttachmentReader

_SPEAKER_CHARS = 200
_ORIGINS: dict[Driver, Origin] = {"owner": "owner", "job": "agent", "other": "other"}
_SPEAKERS: dict[Driver, str] = {"owner": "user", "job": "Job", "other": "Someone"}
_NO_TEXT = "(no text)"


def check(incoming: Incoming, *, is_retry: bool) -> None:
    """Refuse on arrival what could never be stored as a message."""
    if incoming.text or not (is_retry or incoming.attachments or incoming.quoted):
        checked_message(incoming.text)
    for each in incoming.quoted:
        if each.text.strip():
            checked_message(each.text)
    if incoming.speaker:
        _checked_speaker(incoming.speaker)


def save(
    db: Connection, thread_id: int, key: bytes | None, incoming: Incoming, retry: Retry | None
) -> SubmissionRow:
    # Of a file that will not be read, no more is kept than it takes to say why.
    files = [each.data[: ATTACHMENT_BYTES + 1] for each in incoming.attachments[:ATTACHMENTS]]
    body = asdict(
        replace(incoming, attachments=[], quoted=[*incoming.quoted], marks=[*incoming.marks])
    )
    body["attachments"] = [[each.name, each.forwarded] for each in incoming.attachments]
    body["marks"] = [each.hex() for each in incoming.marks]
    body["retry"] = retry and asdict(retry)
    return submissions.add(db, thread_id, key, body, files)


def load(
    db: Connection, submission_id: int, *, with_files: bool = True
) -> tuple[Incoming, Retry | None]:
    body = submissions.body_of(db, submission_id)
    files = iter(submissions.files_of(db, submission_id) if with_files else ())
    retry = body.pop("retry")
    body |= {
        "attachments": [
            Attachment(name, next(files, b""), forwarded) for name, forwarded in body["attachments"]
        ],
        "quoted": [Quoted(**each) for each in body["quoted"]],
        "terms": Terms(**body["terms"]),
        "marks": [bytes.fromhex(each) for each in body["marks"]],
    }
    return Incoming(**body), retry and Retry(retry["message_id"], Leaving(**retry["accepted"]))


def texts_in(incoming: Incoming) -> Iterator[str]:
    """Its words, and those of its files as far as they are plain text."""
    yield from (incoming.text, incoming.instructions, incoming.speaker or "")
    for quoted in incoming.quoted:
        yield from (quoted.source, quoted.text)
    for file in incoming.attachments:
        yield file.name
        with suppress(UnicodeDecodeError):
            yield file.data.decode()


def submission_of(db: Connection, row: SubmissionRow) -> Submission:
    incoming, retry = load(db, row.id, with_files=False)
    names = [*(each.name for each in incoming.attachments), *(e.source for e in incoming.quoted)]
    return Submission(
        id=row.id,
        thread=row.thread or "",
        time=row.received,
        text=storable(incoming.text),
        files=[storable(each) for each in names],
        speaker=incoming.speaker,
        channel=incoming.terms.channel,
        key=incoming.key,
        replaces=str(retry.message_id) if retry else None,
    )


@dataclass(frozen=True)
class DueSubmission:
    """A submission whose turn has come."""

    row: SubmissionRow
    thread: Thread
    incoming: Incoming
    retry: Retry | None
    known: Item | None
    """The message that came before under the same key."""
    run: Run | None
    """That message's run."""

    @property
    def is_unanswered(self) -> bool:
        """Whether it came before and was cut off or failed, so that its turn is run again."""
        if not (self.known and self.run):
            return False
        return self.run.status in ("running", "failed") and not self.known.replaced


class Intake:
    """Turns a submission into the message that opens a run, with its attachments read."""

    def __init__(self, record: Record, attachments: AttachmentReader) -> None:
        self._record, self._attachments = record, attachments

    def load(self, row: SubmissionRow) -> DueSubmission:
        with self._record.read() as db:
            thread, known = threads.by_id(db, row.thread_id), turns.keyed(db, row.key)
            incoming, retry = load(db, row.id)
            run = ledger.find(db, known.id) if known else None
        return DueSubmission(row, thread, incoming, retry, known, run)

    async def opening_of(self, due: DueSubmission) -> Opening:
        incoming, retry = due.incoming, due.retry
        if due.known:  # Its attachments are stored already, and what it replaces is replaced.
            incoming, retry = Incoming(due.known.text or _NO_TEXT, terms=incoming.terms), None
        enclosures = [_enclosure(each) for each in incoming.quoted if each.text.strip()]
        spoken, attached = await self._attachments.read(incoming.attachments, due.thread.audience)
        text = "\n".join(filter(None, (incoming.text, spoken)))
        if not (text or retry):
            text = _NO_TEXT
        driver = incoming.terms.driver
        message = Draft(
            "message",
            text,
            incoming.origin or _ORIGINS[driver],
            role="user" if driver == "owner" else "other",
            speaker=_checked_speaker(incoming.speaker or _SPEAKERS[driver]),
            import_key=due.row.key,
        )
        return Opening(message, incoming.terms, [*enclosures, *attached], retry)

    def store(self, row: SubmissionRow, said: Item | Opening) -> Item:
        """End the submission's wait without a turn."""
        with self._record.write() as db:
            if isinstance(said, Opening):
                said = turns.store_message(db, row.thread_id, said)
            submissions.mark_stored(db, row.id, said.id)
            return said

    async def store_if_owners(self, row: SubmissionRow) -> str | None:
        """Store a new message of the owner's with no turn, and return its text."""
        due = await asyncio.to_thread(self.load, row)
        if due.known or due.retry or due.incoming.terms.driver != "owner":
            return None
        return (await asyncio.to_thread(self.store, row, await self.opening_of(due))).text


def _enclosure(quoted: Quoted) -> Draft:
    detail = DocumentDetail(file=quoted.source)
    return Draft("document", checked_message(quoted.text), "external", detail=detail)


def _checked_speaker(name: str) -> str:
    return checked_name(name[:_SPEAKER_CHARS], "speaker")
