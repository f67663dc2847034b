"""Keeps codes and confidences out of recall, unless the question asks for them."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import regex
from sqlalchemy import Connection, select

from ...config.errors import ModelError, one_line
from ...models.encoders import Embedder
from ...models.onnx_model import Floats
from ...record.database import Record
from ...record.items import load_items
from ..classifier import SentenceClassifier
from ..confidences import confided_spans, drawn_from_confidences
from ..index import vectors
from ..index.terms import subject_terms
from ..index.vectors import PIECE_BITS, Span, VectorBatch
from ..quoting import Excerpt
from ..secrets import holds_secret
from ..sentences import sentence_spans
from .cues import QUESTION_MARKS
from .hits import Hit
from .query import Query

log = logging.getLogger(__name__)

_LIKELY = 0.5
_SURE = 0.65
"""From here on, a password need have no digit."""
_WORTH_A_LOOK = 0.12
"""Other sentences dilute a secret in its passage's vector."""
_ASKED = 0.4
"""The similarity, above that of unrelated texts, at which a question is about a secret."""
_SHARED_TERMS = 2
_HAS_CODE = regex.compile(r"\d[ -]?\d[ -]?\d|\p{L}\d|\d\p{L}{3}")
_MASK = "•"


@dataclass(frozen=True)
class _Passage:
    """A stretch of an item's text, with its vector."""

    item_id: int
    span: Span
    text: str
    vector: Floats


class Discretion:
    """Tells secrets from other texts, with a classifier on the embedder."""

    def __init__(self, record: Record, embedder: Embedder) -> None:
        self._record, self._embedder = record, embedder
        examples = Path(__file__).with_name("secret_examples.md")
        self._classifier = SentenceClassifier(embedder, examples)

    def are_secret(self, texts: Sequence[str], embedded: Floats | None = None) -> list[bool]:
        """For each text, whether it gives a code or a confidence away."""
        embedded = self._embedder.embed(texts) if embedded is None else embedded
        return [odds >= _LIKELY for odds in self._odds(texts, embedded)]

    def filter(self, query: Query, hits: list[Hit]) -> list[Hit]:
        """The hits without the secrets that the query is not about."""
        try:
            with self._record.read() as db:
                passages = self._passages(db, [each for hit in hits for each in hit.excerpts])
                confided = drawn_from_confidences(db, [int(e.id) for e in hits if e.kind == "fact"])
            withheld: dict[int, list[Span]] = {}
            for secret in [*self._secrets_in(passages), *_confided_in(passages, confided)]:
                if not self._is_asked_for(secret, query):
                    withheld.setdefault(secret.item_id, []).append(secret.span)
        except ModelError as error:  # Only keywords found these, so the query has their words.
            log.debug("Recall goes on without looking for secrets: %s", one_line(error))
            return hits
        kept = (_without(hit, withheld) for hit in hits)
        return [hit for hit in kept if hit]

    def _odds(self, texts: Sequence[str], embedded: Floats) -> list[float]:
        odds = self._classifier.classify_vectors(embedded)
        found = []
        for text, code, confidence in zip(texts, odds["code"], odds["confidence"], strict=True):
            if holds_secret(text):
                found.append(1.0)
            else:
                is_plain = code >= _SURE and not text.rstrip().endswith(QUESTION_MARKS)
                counts = is_plain or may_hold_code(text)
                found.append(float(max(code, confidence) if counts else confidence))
        return found

    def _passages(self, db: Connection, excerpts: list[Excerpt]) -> list[_Passage]:
        """The embedded pieces that the excerpts show."""
        found, table = load_items(db, {each[0] for each in excerpts}), vectors.vectors
        pieces = vectors.pieces_of_items(db, self._embedder.space, found)
        placed = select(*table.c["id", "vector", "start", "stop"])
        rows = db.execute(placed.where(table.c.id.in_([each.id for each in pieces]))).all()
        shown: dict[int, list[Span]] = {}
        for key, start, stop, *_ in excerpts:
            shown.setdefault(key, []).append((start, stop))
        passages = []
        for row, vector in zip(rows, VectorBatch.of(rows).matrix, strict=True):
            key = row.id >> PIECE_BITS
            if any(start < row.stop and row.start < stop for start, stop in shown[key]):
                text = (found[key].text or "")[row.start : row.stop]
                passages.append(_Passage(key, (row.start, row.stop), text, vector))
        return passages

    def _secrets_in(self, passages: list[_Passage]) -> list[_Passage]:
        """The sentences that are secret, or whole passages where no one sentence is."""
        secrets = []
        for passage in passages:
            (odds,) = self._odds([passage.text], passage.vector[None])
            if odds < _WORTH_A_LOOK:
                continue
            parts = self._sentences_of(passage)
            found = [e for e in parts if self.are_secret([e.text], e.vector[None])[0]]
            # A code is in one sentence, while the rest of a confidence tells of it too.
            is_code = found and all(may_hold_code(each.text) for each in found)
            secrets += [passage] if odds >= _LIKELY and not is_code else found
        return secrets

    def _sentences_of(self, passage: _Passage) -> list[_Passage]:
        spans, offset = sentence_spans(passage.text), passage.span[0]
        if len(spans) < 2:
            return [passage]
        texts = [passage.text[start:stop] for start, stop in spans]
        return [
            _Passage(passage.item_id, (offset + start, offset + stop), text, vector)
            for (start, stop), text, vector in zip(
                spans, texts, self._embedder.embed(texts), strict=True
            )
        ]

    def _is_asked_for(self, secret: _Passage, query: Query) -> bool:
        asked = set(query.topic)
        shared = asked.intersection(subject_terms(secret.text))
        if shared and len(shared) >= min(_SHARED_TERMS, len(asked) / 2):
            return True
        floor = self._embedder.floor
        similarity = float(secret.vector @ self._embedder.embed_query(query.subject))
        return (similarity - floor) / (1 - floor) >= _ASKED


def may_hold_code(text: str) -> bool:
    return bool(_HAS_CODE.search(text))


def _confided_in(passages: list[_Passage], fact_ids: set[int]) -> Iterator[_Passage]:
    """What was told in confidence in so many words, and the facts that were drawn from that."""
    for each in passages:
        if each.item_id in fact_ids:
            yield each
            continue
        for start, stop in confided_spans(each.text):
            span = (each.span[0] + start, each.span[0] + stop)
            yield replace(each, span=span, text=each.text[start:stop])


def _without(hit: Hit, withheld: dict[int, list[Span]]) -> Hit | None:
    """The hit less these stretches of its items. None if nothing of its own is left."""
    if not any(item_id in withheld for item_id, *_ in hit.excerpts):
        return hit
    excerpts: list[Excerpt] = []
    for item_id, start, stop, *more in hit.excerpts:
        for cut_start, cut_stop in [*sorted(withheld.get(item_id, ())), (stop, stop)]:
            if (end := min(cut_start, stop)) - start > 2:  # More than the space between two cuts.
                excerpts.append([item_id, start, end, *more])
            start = max(start, cut_stop)
    if not any(str(item_id) == hit.id for item_id, *_ in excerpts):
        return None
    text = hit.text
    for start, stop in withheld.get(int(hit.id), ()):
        text = text[:start] + _MASK * (stop - start) + text[stop:]
    return replace(hit, text=text, excerpts=excerpts)
