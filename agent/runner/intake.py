"""An `Incoming` as it is kept in the record while it waits, and as it opens a run."""

import asyncio
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from sqlalchemy import Connection

from ...config.errors import EverthreadError, InputError, one_line
from ...config.limits import DOCUMENT_CHARS, NAME_CHARS, checked_name, storable
from ...config.settings import Settings
from ...memory.background_model import LazyModels
from ...memory.documents.loaders import drafts_of
from ...memory.reading.content import Page, UnreadableDocument
from ...memory.reading.pictures import is_image
from ...memory.reading.reader import aread_document
from ...models.speech import is_recording, transcribe
from ...models.subprocess_worker import SubprocessWorker
from ...record import submissions, threads, turns
from ...record.database import Record
from ...record.details import DocumentDetail
from ...record.incoming import Attachment, Incoming, Quoted, Submission
from ...record.items import PRIVATE, Item, Origin
from ...record.old_branches import Leaving
from ...record.runs import ledger
from ...record.runs.run import Driver, Run, Terms
from ...record.storing import Draft
from ...record.submissions import SubmissionRow
from ...record.threads import Thread
from ...record.turns import Opening, Retry, checked_message
from ...record.usage import UsageLedger
from ...tools.images.tools import describe, uses_main_model
from ...tools.sandbox.attachments import AttachedFiles, AttachmentDetail, SavedFile, sandbox_path
from ...tools.sandbox.table_summary import summarize_table

log = logging.getLogger(__name__)

ATTACHMENTS = 10
ATTACHMENT_BYTES = 50_000_000
LARGE_TABLE_ROWS = 50
STORED_TABLE_CHARS = 100_000
"""The rows of a longer table are not stored for recall: the next search would wait for them."""
SUMMARY_SECONDS = 120

# One child process for all agents, since a parser may crash or hang on a file.
_parser = SubprocessWorker()

_Content = tuple[str, list[Draft]]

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


@dataclass(frozen=True)
class Intake:
    """Turns a submission into the message that opens a run, with its attachments read."""

    record: Record
    settings: Callable[[], Settings]
    models: LazyModels
    keep_image: Callable[[bytes], Path]
    usage: UsageLedger
    files: AttachedFiles

    def load(self, row: SubmissionRow) -> DueSubmission:
        with self.record.read() as db:
            thread, known = threads.by_id(db, row.thread_id), turns.keyed(db, row.key)
            incoming, retry = load(db, row.id)
            run = ledger.find(db, known.id) if known else None
        return DueSubmission(row, thread, incoming, retry, known, run)

    async def opening_of(self, due: DueSubmission) -> Opening:
        incoming, retry = due.incoming, due.retry
        if due.known:  # Its attachments are stored already, and what it replaces is replaced.
            incoming, retry = Incoming(due.known.text or _NO_TEXT, terms=incoming.terms), None
        enclosures = [_enclosure(each) for each in incoming.quoted if each.text.strip()]
        spoken, attached = await self._read_files(incoming.attachments, due.thread.audience)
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
        with self.record.write() as db:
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

    async def _read_files(self, attachments: Sequence[Attachment], audience: str) -> _Content:
        """The sender's own words in the attachments, and the enclosures to store with the message.

        They are read in order, so that of two with one name the first keeps it.
        """
        taken = [await self._read_file(each, audience) for each in attachments[:ATTACHMENTS]]
        drafts = [draft for _, made in taken for draft in made]
        if (extra := len(attachments) - ATTACHMENTS) > 0:
            drafts.append(_note(f"Only {ATTACHMENTS} attachments are read; {extra} more were not."))
        words = "\n\n".join(said for said, _ in taken if said)
        return words, [replace(draft, audience=audience) for draft in drafts]

    async def _read_file(self, attachment: Attachment, audience: str) -> _Content:
        """One that cannot be read becomes a note that says why, and the message goes on."""
        last_part = re.split(r"[/\\]", storable(attachment.name))[-1]
        name, data = " ".join(last_part.split())[-NAME_CHARS:] or "attachment", attachment.data
        saved = None
        try:
            if len(data) > ATTACHMENT_BYTES:
                raise InputError(f"It is larger than {ATTACHMENT_BYTES // 10**6} MB.")
            is_sound = not is_image(data) and is_recording(data)
            # A group's turns have no sandbox, and a voice message is only a way to write.
            is_voice = is_sound and not attachment.forwarded and Path(name).stem == "voice"
            if audience == PRIVATE and not is_voice:
                saved = await asyncio.to_thread(self.files.keep, name, data)
            said = ""
            if is_image(data):
                drafts = [await self._image(name, data)]
            elif not is_sound:
                drafts = await self._document(name, data, saved)
            elif not (heard := await transcribe(self.settings(), data, name)):
                raise InputError("No speech was heard in it.")
            elif attachment.forwarded:
                page = Page(None, f"A recording of someone else, who says: {heard}")
                drafts = await asyncio.to_thread(drafts_of, name, [page])
            else:
                said, drafts = heard, []
                if saved:
                    await asyncio.to_thread(self.files.keep_text, saved, heard)
                    drafts = [_note(f"The recording {name} is written out in the message.")]
        except Exception as error:  # Whatever is in a file, the messages behind it must not wait.
            log.warning("An attachment could not be read.")
            log.debug("Its traceback:", exc_info=True)
            problem = f"The attachment {name} could not be read. {one_line(error, 500)}"
            said, drafts = "", [_note(problem)]
        return said, [saved.mark(each) if saved else each for each in drafts]

    async def _document(self, name: str, data: bytes, saved: SavedFile | None) -> list[Draft]:
        """Its passages. A large table that is kept has a summary first, or only that."""
        try:
            settings = self.settings()
            languages = settings.events.ocr_languages
            content = await aread_document(name, data, languages, zone=settings.zone)
        except UnreadableDocument:
            is_long_csv = len(data) > DOCUMENT_CHARS and name.lower().endswith((".csv", ".tsv"))
            if saved and is_long_csv and (summary := await _table_summary(name, data, saved)):
                return summary
            raise
        drafts, text = [], content.text
        if saved and sum(len(table.rows) for table in content.tables) > LARGE_TABLE_ROWS:
            drafts = await _table_summary(name, data, saved)
        if saved and len(text) > STORED_TABLE_CHARS:
            await asyncio.to_thread(self.files.keep_text, saved, text)
            if drafts:
                return drafts
        if content.omissions:
            drafts.append(_note(f"Not read in {name}: {content.omissions}."))
        drafts += map(_note, content.notes)
        return [*drafts, *await asyncio.to_thread(drafts_of, name, content.pages)]

    async def _image(self, name: str, data: bytes) -> Draft:
        settings, main = self.settings(), (await self.models.get()).main
        path = await asyncio.to_thread(self.keep_image, data)
        detail = DocumentDetail(file=name, kept=path.name)
        try:
            shows = await describe(path, settings, main, self.usage)
        except EverthreadError as error:
            log.warning("An image could not be described. %s", error)
            shows = f"It could not be looked at: {error}"
        else:
            if uses_main_model(settings):
                detail = replace(detail, image=path.name)
        return Draft(
            "document", f"An image, kept as {path.name}. {shows}", "external", detail=detail
        )


async def _table_summary(name: str, data: bytes, saved: SavedFile) -> list[Draft]:
    """One draft, or none if pandas cannot read the table."""
    path = sandbox_path(saved.name)
    try:
        text = await _parser.call(summarize_table, path, data, seconds=SUMMARY_SECONDS)
    except InputError:
        return []
    detail = AttachmentDetail(file=name, is_summary=True)
    return [Draft("document", storable(text), "external", detail=detail)] if text else []


def _note(text: str) -> Draft:
    return Draft("enclosure", text, "external")


def _enclosure(quoted: Quoted) -> Draft:
    detail = DocumentDetail(file=quoted.source)
    draft = Draft("document", checked_message(quoted.text), "external", detail=detail)
    if quoted.item_id:  # Recall finds the original.
        draft.derived_from, draft.searched, draft.mined = [quoted.item_id], False, False
    return draft


def _checked_speaker(name: str) -> str:
    return checked_name(name[:_SPEAKER_CHARS], "speaker")
