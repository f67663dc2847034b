"""Tells a document's new version from another document that comes under its name.

A document is known by its path. A namesake is kept in a numbered folder beside that path.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from sqlalchemy import Connection, select

from ...record.schema import items
from ..importers.choices import SameName
from ..index.terms import folded
from .tables import documents, passages

_FOLDER = "namesake-"
_NUMBERED = re.compile(rf"[\\/]{_FOLDER}\d+(?=[\\/][^\\/]+$)")
# Short words are left out, since any two texts share them. Unspaced scripts go by pairs.
_WORD = re.compile(r"(?=([\u2e80-\u9fff]{2}))|([^\W\u2e80-\u9fff]{4,})")
_SHARED_BY_A_VERSION = 0.5


@dataclass(frozen=True)
class Stored:
    path: str
    passages: dict[int, str]


@dataclass(frozen=True)
class Placement:
    path: str
    """Where the new text is stored. Whatever is there now is its last version."""
    replaces: Stored | None = None
    """Another document that it replaces, though it was itself stored before."""
    beside: Stored | None = None
    """The namesake most like it, which stays."""


def placement(db: Connection, path: str, texts: Sequence[str], same_name: SameName) -> Placement:
    stored = _namesakes(db, path)
    same = next((each for each in stored if {*each.passages.values()} == {*texts}), None)
    others = [each for each in stored if each is not same]
    if not others:
        return Placement(same.path if same else path)
    words = _words(texts)
    nearest = max(others, key=lambda each: (_shared(each, words), max(each.passages)))
    if same:
        return Placement(same.path, replaces=nearest if same_name == "replace" else None)
    is_version = same_name == "update" and _shared(nearest, words) >= _SHARED_BY_A_VERSION
    if is_version or same_name == "replace":
        return Placement(nearest.path)
    taken, given = {each.path for each in stored}, Path(path)
    free = (str(given.parent / f"{_FOLDER}{number}" / given.name) for number in count(2))
    return Placement(next(each for each in free if each not in taken), beside=nearest)


def given_path(path: str) -> str:
    """The path under which the document came, whether or not it is a namesake."""
    return _NUMBERED.sub("", path)


def _namesakes(db: Connection, path: str) -> list[Stored]:
    numbered = str(Path(path).parent / _FOLDER)
    # A range, so that the index on the path is used.
    near = (documents.c.path == path) | documents.c.path.between(numbered + "0", numbered + "z")
    live = select(documents.c.path, items.c.id, items.c.text).select_from(
        passages.join(documents).join(items)
    )
    ours = [each for each in db.scalars(select(documents.c.path).where(near)) if each]
    ours = [each for each in ours if each == path or given_path(each) == path]
    found: dict[str, dict[int, str]] = {}
    for row in db.execute(live.where(documents.c.path.in_(ours), items.c.space.is_not(None))):
        found.setdefault(row.path, {})[row.id] = row.text
    return [Stored(*each) for each in found.items()]


def _words(texts: Sequence[str]) -> set[str]:
    return {pair or word for text in texts for pair, word in _WORD.findall(folded(text))}


def _shared(old: Stored, words: set[str]) -> float:
    """The share of the shorter one's words that both have."""
    had = _words([*old.passages.values()])
    return len(had & words) / min(len(had), len(words)) if had and words else 1
