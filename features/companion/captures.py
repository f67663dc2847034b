"""Captured text in the record: how it is stored, searched and let go.

It is in none of recall's indexes, so however much there is, it cannot push a chat out. A capture's
import key starts with its time, which makes any period one range of that key's index.
"""

import logging
import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from sqlalchemy import ColumnElement, Row, select

from ...config.errors import ModelError
from ...memory.documents.loaders import cut_passages
from ...memory.index.terms import folded, telling_terms, terms_of
from ...memory.memory import Memory
from ...memory.search.periods import period_asked
from ...memory.secrets import redact
from ...record import withdrawal
from ...record.schema import items
from ...record.storing import Draft, store
from .protocol import Capture

log = logging.getLogger(__name__)

_PREFIX = b"capture:"
_EPOCH, _END = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
_BY_WORDS, _BY_MEANING, _OPENINGS, _OPENING_CHARS = 10, 6, 200, 160
_LEAST_LOGIT, _MARGIN = -5.0, 3.0
# Words that say how something was met, and nothing of what it was.
_CUE = re.compile(
    r"\b(?:(?:I|we)(?:'ve| have| had| was| were| just| been)* "
    r"(?:look(?:ed|ing)? (?:at|up)|saw|see|seen|read(?:ing)?|view(?:ed|ing)?|brows(?:e|ed|ing)"
    r"|open(?:ed)?|watch(?:ed|ing)?|hear|heard|overheard)"
    r"|on (?:my |the )?screen|(?:in|on|during) (?:the|that|our|my|\w+'s) (?:call|meeting)|aloud"
    r"|я (?:\w+ )?(?:смотрел|видел|читал|слышал|открывал)а?|на (?:экране|созвоне|встрече)"
    r"|auf dem bildschirm|à l'écran|en (?:la )?pantalla)\b|屏幕上",
    re.IGNORECASE,
)


def asks_about_captures(question: str) -> bool:
    return bool(_CUE.search(question))


class Captures:
    """One person's captured text."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._record = memory, memory.record

    def has(self, capture: Capture) -> bool:
        """Whether it has come before, even if it is erased by now."""
        with self._record.read() as db:
            return db.scalar(select(items.c.id).where(_is_first_of(capture))) is not None

    def add(self, capture: Capture, text: str) -> None:
        """Store the text that was seen or heard in it, once."""
        is_owners = capture.is_owners and capture.source == "microphone"
        heading = {
            "screen": f'On screen in {capture.app}, "{" ".join(capture.title.split())}":',
            "microphone": "Said aloud:" if is_owners else "Heard nearby, speaker unknown:",
            "meeting": "Heard in a call, speaker unknown:",
        }[capture.source]
        drafts = [
            Draft(
                "document",
                redact(f"{heading}\n{passage}"),
                "owner" if is_owners else "external",
                time=capture.time,
                speaker=capture.app if capture.source == "screen" else capture.source,
                import_key=_key(capture, number),
                searched=False,
                mined=is_owners,
            )
            for number, passage in enumerate(filter(None, cut_passages(text)))
        ]
        with self._record.write() as db:
            if drafts and db.scalar(select(items.c.id).where(_is_first_of(capture))) is None:
                store(db, drafts)

    def between(
        self, since: datetime | None = None, until: datetime | None = None, app: str | None = None
    ) -> list[Row]:
        """The id, application and text of each, newest first."""
        during = items.c.import_key.between(
            _start(since or _EPOCH), _start(until or _END) + b"\xff"
        )
        chosen = select(items.c.id, items.c.speaker, items.c.text)
        chosen = chosen.where(during, items.c.text.is_not(None)).order_by(items.c.import_key.desc())
        with self._record.read() as db:
            rows = db.execute(chosen).all()
        return [row for row in rows if not app or app.casefold() in (row.speaker or "").casefold()]

    def expire(self, before: datetime) -> None:
        """Erase the older ones. The facts and replies that were made from them stay."""
        if ids := {row.id for row in self.between(until=before)}:
            with self._record.write() as db:
                withdrawal.erase(db, ids, set(withdrawal.with_derived(db, ids)) - ids)
            self._record.scrub()

    def search(
        self, question: str, since: datetime | None, until: datetime | None, *, insist: bool
    ) -> list[Row]:
        """Those that bear on the question, best first. With `insist`, the nearest in any case."""
        if not (rows := self.between(since, until)):
            return []
        subject = _subject(question)
        found = _by_words(rows, telling_terms(subject))
        try:
            found = list(dict.fromkeys([*found, *self._by_meaning(rows, subject)]))
            logits = self._memory.search.ranker.reranker.score(subject, [x.text for x in found])
        except ModelError as error:
            log.warning("Captures are searched by their words alone: %s", error)
            return found
        least = -math.inf if insist else max(_LEAST_LOGIT, max(logits) - _MARGIN)
        ranked = sorted(zip(logits, found, strict=True), key=lambda pair: -pair[0])
        return [row for logit, row in ranked if logit >= least]

    def _by_meaning(self, rows: Sequence[Row], subject: str) -> list[Row]:
        """Compares how the newest windows begin. No vectors are kept, as few are ever asked for."""
        first: dict[str, Row] = {}
        for row in rows:
            heading = row.text.partition("\n")[0]
            first[heading if heading.startswith("On screen") else row.text] = row
        newest, embedder = list(first.values())[:_OPENINGS], self._memory.search.embedder
        vectors = embedder.embed([row.text[:_OPENING_CHARS] for row in newest])
        order = (-(vectors @ embedder.embed_query(subject))).argsort()
        return [newest[at] for at in order[:_BY_MEANING]]


def _subject(question: str) -> str:
    """The thing that is asked for. With the rest of the question, the reranker tells less apart."""
    words, now = _CUE.sub(" ", question).replace("?", " ").split(), datetime.now(UTC)
    things = [x for x in words if telling_terms(x) and not period_asked(f"on {x}", now)]
    return " ".join(things) or question


def _by_words(rows: Sequence[Row], terms: Sequence[str]) -> list[Row]:
    """The rows that hold the rarest of the terms."""
    texts, scores = [folded(row.text) for row in rows], dict[int, float]()
    for term in terms:
        start = term[:-1] if len(term) > 3 else term  # A stem's last letter may not be the word's.
        holding = [at for at, text in enumerate(texts) if start in text]
        for at in holding:
            scores[at] = scores.get(at, 0) + math.log(1 + len(rows) / len(holding))
    likely = sorted(scores, key=lambda at: -scores[at])[: 10 * _BY_WORDS]
    likely.sort(key=lambda at: set(terms).isdisjoint(terms_of(rows[at].text)))
    return [rows[at] for at in likely[:_BY_WORDS]]


def _start(time: datetime) -> bytes:
    return _PREFIX + (max(time - _EPOCH, timedelta()) // timedelta(microseconds=1)).to_bytes(8)


def _key(capture: Capture, number: int) -> bytes:
    return _start(capture.time) + b":" + bytes.fromhex(capture.id) + number.to_bytes(2)


def _is_first_of(capture: Capture) -> ColumnElement[bool]:
    return items.c.import_key == _key(capture, 0)
