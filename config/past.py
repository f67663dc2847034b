"""What a reader of the past may ask for, at any interface, and within which limits."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

PastMode = Literal["best", "all", "latest", "outline"]
PastKind = Literal["message", "fact", "observation", "document", "episode"]
When = datetime | date | str

PAGE_HITS = 30
MOST_PAGE_HITS = 200
MOST_QUERIES = 8
AROUND = 3
MOST_AROUND = 20

# The description of the search as a tool, for our own model and for other assistants.
SEARCH_HELP = """\
Search memory with up to 8 queries and filters, or list, count or outline it.

mode best ranks by meaning. all (oldest first) and latest list and count every message that
has all the words of any one query, so give single words and synonyms. outline traces a subject
over time. With no queries it lists all that the filters match: a day, a thread, or with kind
fact the facts about someone. since and until are inclusive: YYYY-MM-DD, YYYY-MM or YYYY.
speaker (who wrote it) is owner, assistant or a name; about is a name that it mentions."""


@dataclass(frozen=True, kw_only=True)
class Filter:
    """A part of the past. What is left empty does not narrow it."""

    since: When | None = None
    until: When | None = None
    """A year, month or day counts whole, in the owner's zone."""
    speaker: str | None = None
    """`owner`, `assistant`, or a name."""
    about: str | None = None
    """A person, place or thing, under any of its names."""
    thread: str | None = None
    kind: PastKind | None = None


def queries_in(text: str) -> list[str]:
    """The queries of one typed line, which has a semicolon between two."""
    return text.split(";")
