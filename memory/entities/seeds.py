"""The keyword hits that the entity arm starts from."""

from dataclasses import replace

from ..index import keywords
from ..search.arms import Indexes, keyword
from ..search.query import Query

# A text that shares only commoner words with a question is no lead, and ranking all of those is
# the one cost that would grow with the record.
COMMON_TERM_TEXTS = 1_000


def hits_on_rare_terms(indexes: Indexes, query: Query) -> list[int]:
    with indexes.record.read() as db:
        rare = [
            term
            for term in query.terms
            if keywords.count(db, term, COMMON_TERM_TEXTS + 1) <= COMMON_TERM_TEXTS
        ]
    return keyword(indexes, replace(query, terms=rare)) if rare else []
