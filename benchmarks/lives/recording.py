"""Finds the recorded answer that fits a request.

A request is known by its kind, which is the name of its prompt's file, and by the texts that it
lists, without their numbers, ids and times. So neither a prompt's wording nor the clock matters.
A turn is known by the owner's message. An answer's numbers follow the texts that they stood for.
"""

import hashlib
import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import everthread.agent

TURN = "turn"

# Lists that come from a search, such as the facts known so far, differ a little between runs.
_LEAST_OVERLAP = 0.75
_LISTED = re.compile(r"(?:(\d+)\.|([A-Z]\d+)[.:]?|(?:- )?\[?#(\d+)[,\]:]?) (.*)")
_CASE = re.compile(r"^Case (\d+)\n(.*?)(?=\n\n|\Z)", re.M | re.S)
_CHANGING = re.compile(r"\[[^\]]*\]|^[^\[\]]*\]|#\d+|\d{4}-\d\d-\d\d(?: \w{3})?(?: \d\d:\d\d)?")
_LABEL = re.compile(r"#?([A-Z]?\d+)")
_NOT_LABELS = ("caused_by", "since", "until", "text", "evidence", "quote", "limit", "offset")


@dataclass(frozen=True)
class Key:
    """What a request is known by. Texts are kept as short hashes."""

    kind: str
    round: int
    """How often the model has already answered in this exchange."""
    about: str
    """A turn's message, or else the first text."""
    listed: dict[str, str]
    """The number, label or id under which each text is listed."""
    rest: list[str]
    """The other lines. They decide between equal lists, or alone if nothing is listed."""

    def __str__(self) -> str:
        return f"{self.kind}, round {self.round}, {len(self.listed)} texts: {self.about!r}"


@dataclass(frozen=True)
class Said:
    """A model's answer."""

    text: str
    calls: list[tuple[str, str]]
    """Each tool's name, and its arguments as JSON."""


@cache
def prompts() -> dict[str, list[str]]:
    """The paragraphs and lines of each prompt, by kind."""
    root = Path(everthread.agent.__file__).parents[1]
    folders = [root / name for name in ("agent", "features", "memory", "nodes", "tools")]
    found: dict[str, list[str]] = {}
    for path in sorted(p for each in [*folders, Path(__file__).parent] for p in each.rglob("*.md")):
        lines = path.read_text(encoding="utf-8").splitlines()
        kind = TURN if path.stem.startswith("rules") else path.stem
        found.setdefault(kind, []).extend(line for line in lines if len(line) > 40)
    return found


def content_of(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def text_of(messages: list[dict[str, Any]]) -> str:
    return "\n".join(map(content_of, messages))


def listed_in(text: str) -> list[tuple[str, str]]:
    """The labels and texts of the lines that have a label."""
    found = filter(None, map(_LISTED.fullmatch, text.split("\n")))
    return [(each[1] or each[2] or each[3], each[4]) for each in found]


def key_of(messages: list[dict[str, Any]]) -> Key:
    system = content_of(messages[0])
    sizes = {
        kind: sum(len(line) for line in lines if line in system)
        for kind, lines in prompts().items()
    }
    kind = max(sizes, key=sizes.__getitem__) if any(sizes.values()) else "unknown"
    start = 1
    if kind == TURN:
        start = max(n for n, each in enumerate(messages) if "<context>" in content_of(each))
    given = [each for each in messages[start:] if each["role"] != "assistant"]
    text = _CASE.sub(lambda case: f"{case[1]}. {' '.join(case[2].split())}", text_of(given))
    lines = [(label, plain(line)) for label, line in listed_in(text)]
    others = [plain(line) for line in text.split("\n") if not _LISTED.fullmatch(line)]
    listed: dict[str, str] = {}
    for label, line in lines:
        while _hashed(line) in listed:  # The same words were said twice.
            line += "'"
        listed[_hashed(line)] = label
    rounds = len(messages) - start - len(given)
    if kind == TURN:
        return Key(kind, rounds, plain(text.partition("<context>")[0]), listed, [])
    about = next(filter(None, [*(line for _, line in lines), *others]), "")[:80]
    rest = sorted({_hashed(re.sub(r"\d+", "", line)) for line in others if line})
    return Key(kind, rounds, about, listed, rest)


class Recording:
    """Recorded answers. Equal requests get theirs in the order of recording."""

    def __init__(self, rows: list[dict[str, Any]]) -> None:
        self._answers = [(Key(**row["key"]), Said(**row["said"])) for row in rows]
        self._used: set[int] = set()

    def answer(self, key: Key) -> Said | None:
        ranked = sorted(
            ((_fit(old, key), n not in self._used, -n) for n, (old, _) in enumerate(self._answers)),
            reverse=True,
        )
        for (overlap, _), _, place in ranked:
            if overlap < _LEAST_OVERLAP:
                break
            old, said = self._answers[-place]
            if moved := _relabelled(said, old, key):
                self._used.add(-place)
                return moved
        return None


def json_in(text: str) -> dict[str, Any]:
    """The object in an answer, or an empty one."""
    try:
        return json.loads(text[text.index("{") : text.rindex("}") + 1], strict=False)
    except ValueError:
        return {}


def plain(line: str) -> str:
    return " ".join(_CHANGING.sub("", line).split())


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]


def _overlap(one: Collection[str], other: Collection[str]) -> float:
    return len({*one} & {*other}) / len({*one, *other}) if one or other else 1


def _fit(old: Key, new: Key) -> tuple[float, float]:
    if (old.kind, old.round) != (new.kind, new.round):
        return 0, 0
    if new.kind == TURN:
        return (1, 1) if old.about == new.about else (0, 0)
    rest = _overlap(old.rest, new.rest)
    return _overlap(old.listed, new.listed) if old.listed or new.listed else rest, rest


def _relabelled(said: Said, old: Key, new: Key) -> Said | None:
    """The answer in the new request's labels. None if it cites a text that is not there."""
    moves: dict[str, set[str | None]] = {}
    for text, label in old.listed.items():
        moves.setdefault(label, set()).add(new.listed.get(text))
    if all(to == {label} for label, to in moves.items()):
        return said

    def move(value: Any) -> Any:
        if isinstance(value, dict):
            return {k: each if k in _NOT_LABELS else move(each) for k, each in value.items()}
        if isinstance(value, list):
            return [move(each) for each in value]
        if not (cited := _LABEL.fullmatch(str(value))) or cited[1] not in moves:
            return value
        label, *others = moves[cited[1]]
        if label is None or others:
            raise LookupError(value)
        return int(label) if isinstance(value, int) else value.replace(cited[1], label)

    try:
        if new.kind == TURN:
            calls = [(name, json.dumps(move(json_in(given)))) for name, given in said.calls]
            return Said(said.text, calls)
        parsed = json_in(said.text)
        return Said(json.dumps(move(parsed), ensure_ascii=False), []) if parsed else None
    except LookupError:
        return None
