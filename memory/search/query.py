"""The query, and the planner that makes one of a question."""

import threading
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

import regex
from sqlalchemy import Connection, Text, bindparam, cast, func, select

from ...config.limits import QUERY_CHARS, storable
from ...models.onnx_model import Floats
from ...models.tokens import head_within
from ...record.database import Record, get_property
from ...record.items import Role, load_item
from ...record.schema import items
from ..entities import owner
from ..index.terms import native_stems, subject_terms, telling_terms, terms_of
from ..index.vectors import ROLE_NAMES, WORD
from . import cues
from .needs import Need
from .periods import period_asked
from .scope import CompiledScope, Scope

_MOST_TERMS = 64
_CONTEXT_MESSAGES = 6
_CONTEXT_TOKENS = 30

# Whoever says more than this is not drowned out by the others, and needs no search of their own.
_MOST_MESSAGES = 3_000
_LAST = select(func.coalesce(func.max(items.c.id), 0))
_SPOKEN_AFTER = (
    select(items.c.speaker, items.c.role, func.aggregate_strings(cast(items.c.id, Text), " "))
    .where(items.c.id > bindparam("after"), items.c.kind == "message", items.c.text.is_not(None))
    .group_by(items.c.speaker, items.c.role)
)


@dataclass(frozen=True)
class Query:
    """A question as the arms and the ranker get it."""

    text: str
    """The question; for a follow-up, with what it follows. Empty if there is nothing to ask."""
    subject: str
    """The text without the names of speakers, which are matched apart."""
    terms: list[str]
    topic: list[str]
    """The terms of the subject."""
    speakers: list[str]
    """Those it names, in the order in which it names them."""
    names: list[str]
    """The terms it names them by."""
    role: Role | None
    """The owner's if it asks about "I", the agent's if about what "you" said."""
    period: list[float] | None
    """Start and end of the time asked about. It lifts a hit; it never filters."""
    depth: int
    """How many candidates each arm should return."""
    scope: Scope
    compiled_scope: CompiledScope = field(repr=False)
    spoken: list[int] = field(repr=False)
    """Ids of all that those people said, if it is little enough to be searched by itself.

    If it names nobody, the owner's newest messages.
    """
    limit: int | None = None
    """The number of hits asked for. With none, it is the budget and the need that decide."""
    insists: bool = False
    """Whether it wants the nearest matches even where memory seems to hold no answer."""
    need: Need = field(default_factory=Need)
    wish_vectors: list[Floats] = field(default_factory=list, repr=False)
    """For a request: where to look for the owner's preferences and instructions that bear on it."""


class Planner:
    """Turns a question into a `Query`: whom it names, which period, and what subject."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._speakers = SpeakerIndex()

    def plan(self, text: str, now: datetime, scope: Scope, depth: int) -> Query:
        text = storable(text).strip()
        if len(text) > QUERY_CHARS:  # The question in a long paste is at one of its ends.
            text = f"{text[: QUERY_CHARS // 2]} {text[-QUERY_CHARS // 2 :]}"
        period = period_asked(text, now)
        with self._record.read() as db:
            self._speakers.catch_up(db)
            compiled_scope = CompiledScope(db, scope)
            if text and scope.head is not None and cues.is_follow_up(text):
                text = " ".join([*_earlier_context(db, scope.head), text])
            text = owner.reworded(db, text, scope.audience)
        subject, named = self._take_out_speakers(text)
        speakers = list(dict.fromkeys(each for found in named.values() for each in found))
        role = cues.role_asked_about(text)
        return Query(
            text=text,
            subject=subject,
            terms=list(dict.fromkeys([*subject_terms(text), *native_stems(text)]))[:_MOST_TERMS],
            topic=subject_terms(subject)[:_MOST_TERMS],
            speakers=speakers,
            names=terms_of(" ".join(named)),
            role=role,
            period=period and [moment.timestamp() for moment in period],
            depth=depth,
            scope=scope,
            compiled_scope=compiled_scope,
            spoken=self._speakers.spoken_by(speakers, role or (None if speakers else "user")),
        )

    def _take_out_speakers(self, text: str) -> tuple[str, dict[str, list[str]]]:
        named: dict[str, list[str]] = {}

        def take_out(match: regex.Match[str]) -> str:
            word = match[1]
            # "Will" is a name only in the middle of a sentence, and "will" never.
            may_name = bool(telling_terms(word)) or (match.start() > 0 and not word.islower())
            if may_name and (speakers := self._speakers.named_by(word)):
                named[word] = speakers
            return "" if word in named and not word.islower() else match[0]

        subject = " ".join(WORD.sub(take_out, text).split())
        return subject if telling_terms(subject) else text, named


def _earlier_context(db: Connection, head: int) -> list[str]:
    """The context of a follow-up: the last question that stood alone, and the last reply."""
    said: list[str] = []
    message = load_item(db, head)
    for _ in range(_CONTEXT_MESSAGES):
        if message.parent_id is None:
            break
        message = load_item(db, message.parent_id)
        text = head_within(message.text or "", _CONTEXT_TOKENS)
        if cues.is_pleasantry(text):
            continue
        if message.role != "assistant" and not cues.is_follow_up(text):
            return [text, *said]
        said = said or [text]
    return said


class SpeakerIndex:
    """Who has spoken, and which messages are theirs, kept in memory."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._start_over("")

    def catch_up(self, db: Connection) -> None:
        with self._lock:
            if (revision := get_property(db, "items_revision")) != self._revision:
                self._start_over(revision)
            last = db.execute(_LAST).scalar_one()
            if last > self._read_through:
                for speaker, role, ids in db.execute(_SPOKEN_AFTER, {"after": self._read_through}):
                    self._learn(speaker, role, ids)
                self._read_through = last

    def named_by(self, word: str) -> list[str]:
        with self._lock:
            return sorted(self._by_term.get(" ".join(terms_of(word)), ()))

    def spoken_by(self, speakers: Iterable[str], role: Role | None) -> list[int]:
        keys = [*(("speaker", speaker) for speaker in speakers), ("role", role)]
        with self._lock:
            each = [self._spoken.get(key, ()) for key in keys]
            found = sorted({key for ids in each if len(ids) <= _MOST_MESSAGES for key in ids})
        return found[-2 * _MOST_MESSAGES :]

    def _start_over(self, revision: str) -> None:
        self._revision, self._read_through = revision, 0
        self._by_term: dict[str, set[str]] = {}
        self._spoken: dict[tuple[str, str | None], array[int]] = {}

    def _learn(self, speaker: str | None, role: Role, ids: str) -> None:
        for key in (("speaker", speaker), ("role", role)):
            known = self._spoken.setdefault(key, array("q"))
            if key == ("role", "user"):  # Replies drown the owner out, however much they say.
                newest = sorted([*known, *map(int, ids.split())])[-_MOST_MESSAGES:]
                self._spoken[key] = array("q", newest)
            elif len(known) <= _MOST_MESSAGES:
                known.extend(map(int, ids.split()))
        if speaker and speaker not in ROLE_NAMES:
            for word in WORD.findall(speaker):
                self._by_term.setdefault(" ".join(terms_of(word)), set()).add(speaker)
