"""An event as it arrives, the fragments that it is cut into, and how they are stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection

from ...config.errors import InputError
from ...config.limits import storable
from ...memory.documents.library import store_version
from ...memory.documents.loaders import cut_passages
from ...memory.entities.links import Named
from ...memory.facts import backlog
from ...memory.importers.report import ImportReport
from ...record.database import Record
from ...record.details import DocumentDetail
from ...record.storing import LAST_ID, Draft

EVENT_BYTES = 25_000_000
TEXT_CHARS = 2_000_000
UNASKED_TOKENS = 6_000
"""A larger event is mined for facts only with the owner's consent, as an import is."""


@dataclass(frozen=True)
class LifeEvent:
    """A note, calendar, recording, picture or document that is sent in."""

    name: str
    data: bytes
    mine: bool = False
    """Whether the owner vouches that its words are the owner's own."""
    link: str = ""
    """Where the original is."""
    key: str = ""
    """An event that comes again under the same key replaces the earlier one."""
    time: datetime | None = None


@dataclass(frozen=True)
class Fragment:
    """A piece of an event's text, with its place in the original."""

    text: str
    place: str
    """Where it is in the original, as the fragment part of a URL."""
    foreign: bool = False
    """Whether the words may be someone else's, whoever sent the event."""
    time: datetime | None = None


class Unreadable(InputError):
    """An event that cannot be read. `reason` holds nothing of it, so that it can be kept."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"{name}: {reason}. Nothing was stored.")
        self.reason = reason


def check_size(name: str, size: int) -> None:
    if size > EVENT_BYTES:
        raise Unreadable(name, f"is larger than {EVENT_BYTES // 10**6} MB")


def keep(
    record: Record,
    db: Connection,
    path: str,
    event: LifeEvent,
    fragments: Sequence[Fragment],
    report: ImportReport,
    subjects: Mapping[str, Named],
) -> bool:
    """Store the fragments as a document's passages. True if there are facts to mine."""
    link = event.link.partition("#")[0] or event.name
    drafts = [
        Draft(
            "document",
            text,
            "owner" if event.mine and not each.foreign else "external",
            time=each.time or event.time or datetime.now(UTC),
            fingerprint=record.keyed_hash(text),
            detail=DocumentDetail(
                file=event.name, link=f"{link}#{each.place}" if each.place else link
            ),
        )
        for each in fragments
        for text in filter(None, cut_passages(storable(each.text)))
    ]
    before = db.execute(LAST_ID).scalar_one()
    # A calendar that has moved on shares little with its last state, yet is the same calendar.
    is_same = event.key or report.kind == "calendar"
    store_version(
        record, db, path, drafts, report, "replace" if is_same else "update", subjects=subjects
    )
    return backlog.permit(db, before, UNASKED_TOKENS)
