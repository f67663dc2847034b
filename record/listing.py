"""An erasure as every interface shows it: rows that can be unticked, counts, and notes."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from ..config.errors import InputError
from ..config.wording import counted

OUT_OF_REACH = (
    "Earlier exports, and what a model's provider or a chat service kept, are out of reach."
)
CHANGED = "What would be erased has changed since it was shown, so nothing was erased yet."

_CONTEXT_CHARS = 50
_TEXT_CHARS = 160
_CUTS = 4
_NOUNS = {"entity": "portrait", "observation": "log entry", "profile": "profile line"}


@dataclass(frozen=True)
class Row:
    key: str
    """What `keep` names it by: for an item, its id."""
    kind: str
    pieces: list[str]
    """An excerpt. The first piece stays, the second goes, and so on."""
    is_partial: bool = False
    """Whether only some of its words go."""
    follows: list[str] = field(default_factory=list)
    """The rows that it goes along with. It stays if they all do."""
    agent: str = ""
    """The clone that holds it."""
    seal: str = ""
    """Differs whenever other words of it would go."""

    @property
    def label(self) -> str:
        what = f"words in a {self.kind}" if self.is_partial else self.kind
        return f"{what}, in the agent {self.agent}" if self.agent else what

    @property
    def text(self) -> str:
        if not self.is_partial:
            return "".join(self.pieces)
        return "".join(f"⟦{each}⟧" if at % 2 else each for at, each in enumerate(self.pieces))


@dataclass(frozen=True)
class Listing:
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    """What the owner must know, such as a copy that is out of reach."""
    keep: list[str] = field(default_factory=list)
    """The keys of the rows that the owner has unticked."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls([Row(**row) for row in stored["rows"]], stored["notes"], stored["keep"])

    def without(self, keys: Iterable[str | int]) -> Self:
        """A copy with these rows unticked too. An unknown key is refused, or a slip would erase."""
        keep = [str(key).strip().removeprefix("#") for key in keys]
        if unknown := set(keep).difference(row.key for row in self.rows):
            raise InputError(f"{min(unknown)} is not in the list of what would be erased.")
        return replace(self, keep=sorted({*self.keep, *keep}))

    def toggled(self, *keys: str) -> Self:
        return replace(self, keep=sorted(set(self.keep).symmetric_difference(keys)))

    def keeping_as(self, keep: Collection[str]) -> Self:
        """A copy with the ticks that an earlier list had, for the rows that this one has too."""
        return self.without(row.key for row in self.rows if row.key in keep)

    @cached_property
    def kept(self) -> set[str]:
        """The keys of the rows that stay: the unticked, and those that only follow them."""
        kept, size = set(self.keep), 0
        while size != len(kept):
            size = len(kept)
            kept.update(r.key for r in self.rows if r.follows and kept.issuperset(r.follows))
        return kept

    @property
    def going(self) -> list[Row]:
        return [row for row in self.rows if row.key not in self.kept]

    @property
    def digest(self) -> str:
        """A hash of what the list offers, whatever is ticked."""
        offered = sorted((row.key, row.seal) for row in self.rows)
        return hashlib.sha256(json.dumps(offered).encode()).hexdigest()[:16]

    @property
    def summary(self) -> str:
        """What goes, counted: "1 fact, 2 tool calls, words in 3 messages"."""
        found = Counter((row.is_partial, row.kind) for row in self.going)
        parts = [
            f"words in {_counted(count, kind)}" if is_partial else _counted(count, kind)
            for (is_partial, kind), count in sorted(found.items())
        ]
        return ", ".join(parts) or "nothing"

    @property
    def question(self) -> str:
        if not self.rows:
            return "Something was erased since this was asked. Go on, and a new list is shown."
        return f"Erase for good? {self.summary}."

    @property
    def caveats(self) -> list[str]:
        return [*self.notes, OUT_OF_REACH]

    @property
    def outcome(self) -> str:
        if self.going:
            return "\n".join([f"Erased: {self.summary}.", *self.caveats])
        nothing = "Nothing was erased." if self.rows else "Nothing in memory holds that."
        return "\n".join([nothing, *self.notes])

    def text(self, start: int = 0, stop: int | None = None, width: int = 2_000) -> str:
        """The question, these of its rows, and the notes."""
        shown = self.rows[start:stop]
        lines = [self.question]
        for row in shown:
            tick = " " if row.key in self.kept else "x"
            lines.append(f"[{tick}] {row.key}  {row.label}: {_head(row.text, width)}")
        if len(shown) < len(self.rows):
            lines.append(
                f"Those are {start + 1:,} to {start + len(shown):,} of {len(self.rows):,}."
            )
        if any(row.is_partial for row in shown):
            lines.append("Where words are ⟦marked⟧, only they go.")
        return "\n".join([*lines, *self.caveats])

    def __str__(self) -> str:
        return self.text()


def noun_of(kind: str) -> str:
    return _NOUNS.get(kind) or kind.replace("_", " ")


def excerpt(text: str, at: int = 0) -> list[str]:
    """Of a text that goes whole, the part around a place in it."""
    start = at - _CONTEXT_CHARS if at > _TEXT_CHARS - _CONTEXT_CHARS else 0
    shown = _head(_one_line(text[start : start + _TEXT_CHARS * 4]).strip(), _TEXT_CHARS)
    return ["", f"…{shown}" if start else shown]


def excerpts(pieces: Sequence[str]) -> list[str]:
    """Of a text that loses words, those words and a few on either side."""
    first, *middle, last = map(_one_line, pieces[: _CUTS * 2 + 1])
    shown = [_head(first[::-1], _CONTEXT_CHARS)[::-1], *map(_ends, middle)]
    more = (len(pieces) - 1) // 2 - _CUTS
    return [*shown, _head(last, _CONTEXT_CHARS) + (f" (and {more} more)" if more > 0 else "")]


def _counted(count: int, noun: str) -> str:
    if count != 1 and noun.endswith(("entry", "copy")):
        return f"{count:,} {noun[:-1]}ies"
    return counted(count, noun)


def _one_line(text: str) -> str:
    return " ".join(f"|{text}|".split())[1:-1]


def _head(text: str, chars: int) -> str:
    return text if len(text) <= chars else f"{text[:chars]}…"


def _ends(text: str) -> str:
    half = _TEXT_CHARS // 2
    return text if len(text) <= _TEXT_CHARS else f"{text[:half]}…{text[-half:]}"
