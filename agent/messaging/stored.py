"""An `Incoming` as it is kept in the record while it waits."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace

from sqlalchemy import Connection

from ...config.limits import checked_name, storable
from ...record import submissions
from ...record.incoming import Attachment, Incoming, Quoted, Submission
from ...record.old_branches import Leaving
from ...record.runs.run import Terms
from ...record.submissions import SubmissionRow
from ...record.turns import Retry, checked_message
from ..runner.attachments import ATTACHMENT_BYTES, ATTACHMENTS

SPEAKER_CHARS = 200


def check(incoming: Incoming, *, is_retry: bool) -> None:
    """Refuse on arrival what could never be stored as a message."""
    if incoming.text or not (is_retry or incoming.attachments or incoming.quoted):
        checked_message(incoming.text)
    for each in incoming.quoted:
        if each.text.strip():
            checked_message(each.text)
    if incoming.speaker:
        checked_name(incoming.speaker[:SPEAKER_CHARS], "speaker")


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
