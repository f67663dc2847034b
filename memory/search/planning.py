"""Reads a question: whom it names, when it asks about, and what it is about."""

from datetime import datetime

import regex
from sqlalchemy import Connection

from ...config.limits import QUERY_CHARS, storable
from ...models.tokens import head_within
from ...record.database import Record
from ...record.items import load_item
from ..index.terms import native_stems, subject_terms, telling_terms, terms_of
from ..index.vectors import WORD
from . import cues
from .periods import period_asked
from .query import Query
from .roster import Roster
from .scope import Scope
from .sieve import CompiledScope

_MOST_TERMS = 64
_CONTEXT_MESSAGES = 6
_CONTEXT_TOKENS = 30


class Planner:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._roster = Roster()

    def plan(self, text: str, now: datetime, scope: Scope, depth: int) -> Query:
        text = storable(text).strip()
        if len(text) > QUERY_CHARS:  # The question in a long paste is at one of its ends.
            text = f"{text[: QUERY_CHARS // 2]} {text[-QUERY_CHARS // 2 :]}"
        period = period_asked(text, now)
        with self._record.read() as db:
            self._roster.catch_up(db)
            sieve = CompiledScope(db, scope)
            if text and scope.head is not None and cues.is_follow_up(text):
                text = " ".join([*_lead_up(db, scope.head), text])
        subject, named = self._take_out_speakers(text)
        speakers = list(dict.fromkeys(each for found in named.values() for each in found))
        role = cues.role_asked_about(text)
        return Query(
            text=text,
            subject=subject,
            terms=_keywords(text),
            topic=subject_terms(subject)[:_MOST_TERMS],
            speakers=speakers,
            names=terms_of(" ".join(named)),
            role=role,
            period=period and [moment.timestamp() for moment in period],
            depth=depth,
            scope=scope,
            sieve=sieve,
            spoken=self._roster.spoken_by(speakers, role),
        )

    def _take_out_speakers(self, text: str) -> tuple[str, dict[str, list[str]]]:
        named: dict[str, list[str]] = {}

        def take_out(match: regex.Match[str]) -> str:
            word = match[1]
            # "Will" is a name only in the middle of a sentence, and "will" never.
            may_name = bool(telling_terms(word)) or (match.start() > 0 and not word.islower())
            if may_name and (speakers := self._roster.named_by(word)):
                named[word] = speakers
            return "" if word in named and not word.islower() else match[0]

        subject = " ".join(WORD.sub(take_out, text).split())
        return subject if telling_terms(subject) else text, named


def _keywords(text: str) -> list[str]:
    return list(dict.fromkeys([*subject_terms(text), *native_stems(text)]))[:_MOST_TERMS]


def _lead_up(db: Connection, head: int) -> list[str]:
    """What a follow-up leans on: the last question that stood alone, and the last reply."""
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
