"""Reads a question: whom it names, when it asks about, and what it is about."""

import threading
from datetime import datetime

import regex
from sqlalchemy import select

from ...config.limits import QUERY_CHARS, storable
from ..index.terms import subject_terms, terms_of
from ..record.database import Record
from ..record.schema import items
from .periods import period_asked
from .query import Query
from .scope import Scope

_MOST_TERMS = 64
_WORD = regex.compile(r"(\p{L}[\p{L}\p{M}]+)(?:['’]s\b)?")


class Planner:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._lock = threading.Lock()
        self._speakers_by_term: dict[str, set[str]] = {}
        self._read_through = 0

    def plan(self, text: str, now: datetime, scope: Scope, depth: int) -> Query:
        text = storable(text).strip()
        if len(text) > QUERY_CHARS:  # The question in a long paste is at one of its ends.
            text = f"{text[: QUERY_CHARS // 2]} {text[-QUERY_CHARS // 2 :]}"
        named: set[str] = set()

        def take_out_speaker(word: regex.Match[str]) -> str:
            speakers = self._speakers_by_term.get(" ".join(terms_of(word[1])))
            named.update(speakers or ())
            return "" if speakers else word[0]

        with self._lock:
            self._learn_new_speakers()
            subject = " ".join(_WORD.sub(take_out_speaker, text).split())
        period = period_asked(text, now)
        return Query(
            text=text,
            subject=subject if terms_of(subject) else text,
            terms=subject_terms(text)[:_MOST_TERMS],
            speakers=sorted(named),
            period=period and [moment.timestamp() for moment in period],
            depth=depth,
            scope=scope,
        )

    def _learn_new_speakers(self) -> None:
        with self._record.read() as db:
            last = db.scalar(select(items.c.id).order_by(items.c.id.desc()).limit(1)) or 0
            new = select(items.c.speaker).where(items.c.id > self._read_through).distinct()
            speakers = set(db.scalars(new)) - {None, "user", "assistant"}
        self._read_through = last
        for speaker in speakers:
            for word in _WORD.finditer(speaker):
                self._speakers_by_term.setdefault(" ".join(terms_of(word[1])), set()).add(speaker)
