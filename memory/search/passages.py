"""Picks the part of an item that the cross-encoder reads and the prompt shows."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ...config.errors import ModelError
from ..index.vectors import ROLE_NAMES, Span, pieces_of, similarities
from .arms import Indexes
from .candidate_context import CandidateContext, Said
from .matching import find_terms
from .query import Query

_LAST_QUESTION = re.compile(r"[^.!?。！？\n]{1,120}[?？؟]\s*$")


def best_span(indexes: Indexes, query: Query, said: Said) -> Span:
    """The piece that holds most of the query's terms and is closest to it in meaning."""
    spans = pieces_of(said.text)
    if len(spans) == 1:
        return spans[0]
    held = find_terms(query.topic, [said.text[slice(*span)] for span in spans])[0]
    rarity = 1 / np.sqrt(held.sum(axis=1).clip(1))
    worth = rarity @ held / max(len(query.topic), 1)
    pieces = indexes.semantic.cache.pieces([said.id]).get(said.id)
    if pieces is not None and len(pieces) == len(spans):
        with suppress(ModelError):  # The semantic arm has reported it.
            worth = worth + similarities(pieces, indexes.embedder.embed_query(query.subject))
    return spans[int(worth.argmax())]


def to_read(talk: CandidateContext, row: int, span: Sequence[int]) -> str:
    """The piece with its speaker, after the question that it answers."""
    said = talk.said[row]
    piece = said.text[slice(*span)]
    if said.speaker and said.speaker not in ROLE_NAMES:
        piece = f"{said.speaker}: {piece}"
    before = talk.before(row) if span[0] == 0 else None
    question = before and _LAST_QUESTION.search(before.text[-125:])
    return f"{question[0].strip()} {piece}" if question else piece
