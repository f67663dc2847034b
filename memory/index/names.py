"""Takes speakers' names out of what is embedded.

People who talk to each other keep saying each other's names, and an embedder then finds all their
messages alike. Who spoke is matched apart.
"""

from collections.abc import Collection, Iterable

import regex
from sqlalchemy import Connection, bindparam, select

from ...record.schema import items

WORD = regex.compile(r"(\p{L}[\p{L}\p{M}]+)(?:['’]s\b)?")
"""A word that may be a name, with its possessive ending."""
ROLE_NAMES = ("user", "assistant")

_NEARBY = 20
_SPEAKERS = (
    select(items.c.speaker)
    .where(
        items.c.thread_id == bindparam("thread"),
        items.c.position.between(bindparam("low"), bindparam("high")),
        items.c.speaker.not_in(ROLE_NAMES),
    )
    .distinct()
)


def names_around(
    db: Connection, places: Iterable[tuple[int | None, int | None]]
) -> dict[int, frozenset[str]]:
    """For each thread, the words in the names of those who speak near these positions in it."""
    positions: dict[int, list[int]] = {}
    for thread_id, position in places:
        if thread_id is not None and position is not None:
            positions.setdefault(thread_id, []).append(position)
    names = {}
    for thread_id, held in positions.items():
        near = {"thread": thread_id, "low": min(held) - _NEARBY, "high": max(held) + _NEARBY}
        names[thread_id] = frozenset(WORD.findall(" ".join(db.scalars(_SPEAKERS, near))))
    return names


def without_names(text: str, names: Collection[str]) -> str:
    if not any(name in text for name in names):
        return text
    return WORD.sub(lambda word: "" if word[1] in names else word[0], text).strip() or text
