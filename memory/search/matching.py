"""Finds a query's terms in texts without taking the texts apart."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

import numpy as np

from ..index.terms import folded, is_unspaced, terms_of, word_at
from .candidate_context import Column

_KIN_LETTERS = 4
_terms_of_word = lru_cache(maxsize=20_000)(terms_of)


def find_terms(terms: Sequence[str], texts: Sequence[str]) -> tuple[Column, Column]:
    """For each term and text: whether it is there, and whether a word that starts alike is."""
    spelt = [folded(text) for text in texts]
    whole, ends = "\n".join(spelt), list(accumulate(len(text) + 1 for text in spelt))
    held, akin = np.zeros((2, len(terms), len(texts)), bool)
    for row, term in enumerate(terms):
        # A stem's last e or i is often not in the word: hike in "hiking", tri in "try".
        start = term[: min(_KIN_LETTERS, max(len(term) - (term[-1] in "ei"), 1))]
        unspaced, at = is_unspaced(term), -1
        while (at := whole.find(start, at + 1)) >= 0:
            word = "" if unspaced else word_at(whole, at)
            if unspaced or (word and term in _terms_of_word(word)):
                text = bisect_right(ends, at)
                held[row, text], at = True, ends[text] - 1
            elif word and len(start) == _KIN_LETTERS:
                akin[row, bisect_right(ends, at)] = True
    return held, akin
