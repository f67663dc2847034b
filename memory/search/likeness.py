"""How close in meaning the candidates are to the query, and to each other."""

from dataclasses import dataclass

import numpy as np

from ...config.errors import ModelError
from ..index.vectors import similarities
from .arms import Indexes
from .candidate_context import Column
from .query import Query


@dataclass(frozen=True)
class Likeness:
    """One number an item in each column. An item with no vector yet has zeros."""

    closeness: Column
    """To the query: from 0 for unrelated texts to 1, whatever the embedder."""
    standing: Column
    """The same among the candidates, in standard deviations, leaving out what they all share."""
    to_previous: Column


def compare(indexes: Indexes, query: Query, ids: list[int]) -> Likeness:
    likeness = Likeness(*np.zeros((3, len(ids))))
    pieces = indexes.semantic.cache.pieces(ids)
    if not pieces:
        return likeness
    try:
        vector, floor = indexes.embedder.embed_query(query.subject), indexes.embedder.floor
    except ModelError:  # The semantic arm has reported it.
        return likeness
    closest = [
        each[similarities(each, vector).argmax() if len(each) > 1 else 0]
        for each in pieces.values()
    ]
    matrix, rows = np.stack(closest), np.isin(ids, list(pieces))
    likeness.closeness[rows] = (similarities(matrix, vector) - floor) / (1 - floor)
    # The mean of a few candidates is mostly what they say, so it is pulled towards nothing.
    shared = matrix.sum(axis=0) / (len(matrix) + 3)
    matrix -= shared
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True).clip(1e-6)
    distinct = similarities(matrix, vector - shared)
    likeness.standing[rows] = (distinct - distinct.mean()) / max(distinct.std(), 0.02)
    likeness.to_previous[rows] = np.r_[0, (matrix[1:] * matrix[:-1]).sum(axis=1)]
    return likeness
