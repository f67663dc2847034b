"""Captured text in the record: how it is stored, searched and let go.

It is in none of recall's indexes, so however much there is, it cannot push a chat out. A capture's
import key starts with its time, which makes any period one range of that key's index.
"""

import logging
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

import numpy as np
from sqlalchemy import ColumnElement, Row, select

from ...config.errors import ModelError
from ...memory.classifier import SentenceClassifier
from ...memory.documents.loaders import cut_passages
from ...memory.index.terms import folded, telling_terms, terms_of
from ...memory.memory import Memory
from ...memory.search.periods import Period, period_asked
from ...memory.secrets import redact
from ...models.onnx_model import Floats
from ...record import withdrawal
from ...record.schema import items
from ...record.storing import Draft, store
from .protocol import Capture

log = logging.getLogger(__name__)

_PREFIX = b"capture:"
_EPOCH, _END = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
_BY_WORDS, _BY_MEANING = 10, 10
_OPENINGS, _OPENINGS_AT_ONCE, _OPENING_CHARS, _BATCH = 5_000, 200, 160, 32
_LIKELY = 0.4
_NEARNESS_WEIGHT, _LEAST_SCORE, _MARGIN = 14.0, -2.0, 4.5
# Words that say how something was met, and nothing of what it was.
_CUE = re.compile(
    r"\b(?:(?:I|we)(?:'ve| have| had| was| were| just| been)* "
    r"(?:look(?:ed|ing)? (?:at|up)|saw|see|seen|read(?:ing)?|view(?:ed|ing)?|brows(?:e|ed|ing)"
    r"|open(?:ed)?|watch(?:ed|ing)?|hear|heard|overheard)"
    r"|found online|(?:page|tab|window) (?:up|open)"
    r"|on (?:my |the )?screen|(?:in|on|during) (?:the|that|our|my|\w+'s) (?:call|meeting)|aloud"
    r"|я (?:\w+ )?(?:смотрел|видел|читал|слышал|открывал)а?|на (?:экране|созвоне|встрече)"
    r"|auf dem bildschirm|à l'écran|en (?:la )?pantalla)\b|屏幕上",
    re.IGNORECASE,
)
# Other words that are not about the thing: what the owner did, where, and the request.
_ASIDE = re.compile(
    r"\b(?:(?:I|we)(?:'ve| have| had| was| were| just| been)* \w+(?: (?:across|out|up|open))?"
    r"|web ?(?:site|page)|site|page|tab|window|online|again|the other day|(?:last|this) week"
    r"|(?:show|remind|tell) me|pull up|find)\b|[?.!,]+(?!\S)",
    re.IGNORECASE,
)


class Captures:
    """One person's captured text."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._record = memory, memory.record
        examples = Path(__file__).with_name("question_examples.md")
        self._questions = SentenceClassifier(memory.search.embedder, examples)
        # By the hash of an opening. They are never stored, so an erasure has none to find.
        self._vectors: dict[int, Floats] = {}

    def has(self, capture: Capture) -> bool:
        """Whether it has come before, even if it is erased by now."""
        with self._record.read() as db:
            return db.scalar(select(items.c.id).where(_is_first_of(capture))) is not None

    def add(self, capture: Capture) -> None:
        """Store the text that was seen or heard in it, once."""
        is_owners = capture.is_owners and capture.source == "microphone"
        heading = {
            "screen": f'On screen in {capture.app}, "{" ".join(capture.title.split())}":',
            "microphone": "The owner, aloud:" if is_owners else "Heard nearby, speaker unknown:",
            "meeting": "Heard in a call, speaker unknown:",
        }[capture.source]
        drafts = [
            Draft(
                "document",
                redact(f"{heading}\n{passage}"),
                "owner" if is_owners else "external",
                time=capture.time,
                speaker=capture.place,
                import_key=_key(capture, number),
                searched=False,
                mined=is_owners,
            )
            for number, passage in enumerate(filter(None, cut_passages(capture.text)))
        ]
        with self._record.write() as db:
            if drafts and db.scalar(select(items.c.id).where(_is_first_of(capture))) is None:
                store(db, drafts)

    def between(
        self, since: datetime | None = None, until: datetime | None = None, app: str | None = None
    ) -> list[Row]:
        """The id, application and text of each, newest first."""
        chosen = select(items.c.id, items.c.speaker, items.c.text)
        chosen = chosen.where(*_kept(since, until)).order_by(items.c.import_key.desc())
        with self._record.read() as db:
            rows = db.execute(chosen).all()
        return [row for row in rows if not app or app.casefold() in (row.speaker or "").casefold()]

    def expire(self, before: datetime) -> None:
        """Erase the older ones. The facts and replies that were made from them stay."""
        if ids := {row.id for row in self.between(until=before)}:
            with self._record.write() as db:
                withdrawal.erase(db, ids, set(withdrawal.with_derived(db, ids)) - ids)
            self._record.scrub()

    def are_asked_for(self, question: str) -> bool:
        """Whether there are any, and the question is about something that was seen or heard."""
        with self._record.read() as db:
            if not question or db.scalar(select(items.c.id).where(*_kept()).limit(1)) is None:
                return False
        if _CUE.search(question):
            return True
        try:
            vector = self._memory.search.embedder.embed_query(question)
            return self._questions.classify_vectors(vector[np.newaxis])["captured"][0] > _LIKELY
        except ModelError:  # Recall's own search reports it.
            return False

    def search(
        self,
        question: str,
        since: datetime,
        until: datetime | None,
        period: Period | None,
        *,
        insist: bool,
    ) -> list[Row]:
        """Those that bear on the question, best first. With `insist`, the nearest in any case.

        The period is tried first. It may be misremembered, or be the date of what was shown.
        """
        if period:
            rows = self.between(max(since, period[0]), min(until or _END, period[1]))
            if found := self._best(rows, question, insist=False):
                return found
        else:
            rows = []
        found = self._best(self.between(since, until), question, insist=insist and not rows)
        return found or (self._best(rows, question, insist=True) if insist else [])

    def prepare(self) -> None:
        """Embed every opening that a search may compare, and let go of the others."""
        openings = _openings(self.between())
        with suppress(ModelError):
            self._embed(openings)
        held = self._vectors
        self._vectors = {key: held[key] for key in map(hash, openings) if key in held}

    def _best(self, rows: Sequence[Row], question: str, *, insist: bool) -> list[Row]:
        if not rows:
            return []
        subject = _subject(question)
        found = _by_words(rows, telling_terms(subject))
        try:
            found = list(dict.fromkeys([*found, *self._by_meaning(rows, subject)]))
            logits = self._memory.search.ranker.reranker.score(subject, [x.text for x in found])
            nearness = self._nearness([*map(_opening, found)], subject)
        except ModelError as error:
            log.warning("Captures are searched by their words alone: %s", error)
            return found
        # The reranker alone often misses a page that never names what kind of thing it is.
        scores = np.array(logits) + _NEARNESS_WEIGHT * nearness
        least = -math.inf if insist else max(_LEAST_SCORE, scores.max() - _MARGIN)
        return [found[at] for at in (-scores).argsort() if scores[at] >= least]

    def _nearness(self, openings: Sequence[str], subject: str) -> Floats:
        vectors = self._embed(openings)
        asked = self._memory.search.embedder.embed_query(subject)
        return np.stack([vectors[hash(text)] for text in openings]) @ asked

    def _by_meaning(self, rows: Sequence[Row], subject: str) -> list[Row]:
        """Compares the openings of the newest windows, and of those that were prepared."""
        openings = _openings(rows)
        known = [
            text
            for at, text in enumerate(openings)
            if at < _OPENINGS_AT_ONCE or hash(text) in self._vectors
        ]
        order = (-self._nearness(known, subject)).argsort()
        return [openings[known[at]] for at in order[:_BY_MEANING]]

    def _embed(self, openings: Iterable[str]) -> dict[int, Floats]:
        vectors = self._vectors
        new = [text for text in openings if hash(text) not in vectors]
        for at in range(0, len(new), _BATCH):  # In batches, so that a turn can get in between.
            batch = new[at : at + _BATCH]
            embedded = self._memory.search.embedder.embed(batch)
            vectors.update(zip(map(hash, batch), embedded, strict=True))
        return vectors


def _opening(row: Row) -> str:
    """Its window's title and its wordiest lines. A window's first lines are only tabs and menus."""
    heading, *lines = row.text.split("\n")
    lines.sort(key=lambda line: -line.count(" "))
    title = heading.partition('"')[2].removesuffix('":')
    return "\n".join([title, *lines])[:_OPENING_CHARS]


def _openings(rows: Sequence[Row]) -> dict[str, Row]:
    """The opening of each of the newest windows and utterances, with its first row."""
    first: dict[str, Row] = {}
    for row in rows:
        heading = row.text.partition("\n")[0]
        first[heading if heading.startswith("On screen") else row.text] = row
    return {_opening(row): row for row in islice(first.values(), _OPENINGS)}


def _kept(
    since: datetime | None = None, until: datetime | None = None
) -> list[ColumnElement[bool]]:
    during = items.c.import_key.between(_start(since or _EPOCH), _start(until or _END) + b"\xff")
    return [during, items.c.text.is_not(None)]


def _subject(question: str) -> str:
    """The thing that is asked for. With the rest of the question, the reranker tells less apart."""
    words, now = _ASIDE.sub(" ", _CUE.sub(" ", question)).split(), datetime.now(UTC)
    things = [x for x in words if telling_terms(x) and not period_asked(f"on {x}", now)]
    return " ".join(things) or question


def _by_words(rows: Sequence[Row], terms: Sequence[str]) -> list[Row]:
    """The rows that hold the rarest of the terms. A window's title counts twice."""
    texts, scores = [folded(row.text) for row in rows], dict[int, float]()
    for term in terms:
        start = term[:-1] if len(term) > 3 else term  # A stem's last letter may not be the word's.
        holding = [at for at, text in enumerate(texts) if start in text]
        for at in holding:
            weight = 2 if start in texts[at].partition("\n")[0] else 1
            scores[at] = scores.get(at, 0) + weight * math.log(1 + len(rows) / len(holding))
    likely = sorted(scores, key=lambda at: -scores[at])[: 10 * _BY_WORDS]
    likely.sort(key=lambda at: set(terms).isdisjoint(terms_of(rows[at].text)))
    return [rows[at] for at in likely[:_BY_WORDS]]


def _start(time: datetime) -> bytes:
    return _PREFIX + (max(time - _EPOCH, timedelta()) // timedelta(microseconds=1)).to_bytes(8)


def _key(capture: Capture, number: int) -> bytes:
    return _start(capture.time) + b":" + bytes.fromhex(capture.id) + number.to_bytes(2)


def _is_first_of(capture: Capture) -> ColumnElement[bool]:
    return items.c.import_key == _key(capture, 0)
