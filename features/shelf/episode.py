"""An episode is a Markdown file: optional front matter, a title and six sections."""

import json
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from ...config.errors import InputError, one_line
from ...config.limits import NAME_CHARS, storable
from ...memory.secrets import find_secrets

if TYPE_CHECKING:
    from markdown_it.token import Token

CATEGORIES = ("topics", "wrap-ups", "experiments")
SECTIONS = ("Digest", "Done", "Decided", "Rejected", "Errors", "Open")
FOLDS = "Folds"
"""A rollup's further section, which links to the episodes that it stands for."""
DIGEST_WORDS = 120
EPISODE_BYTES = 200_000
NOTHING = re.compile(r"\W*(none|nothing|n/a|нет|ничего)?\W*", re.IGNORECASE)
"""A section with nothing to report."""

_FRONT = re.compile(r"---[ \t]*\n(.*?\n)??---[ \t]*\n", re.DOTALL)
_ELSEWHERE = re.compile(r"[a-zA-Z][\w+.-]*:|//|#|$")
_UNSPACED = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]")


@dataclass(frozen=True)
class Episode:
    front: str
    """The front matter as it was written, without its fences."""
    body: str
    fields: dict[str, str]
    heading: str
    digest: str
    """As plain text."""
    sections: dict[str, str]
    repeated: list[str]
    links: list[str]
    """Those to files, as they are written."""
    folds: list[str]

    @property
    def title(self) -> str:
        return " ".join((self.heading or self.fields.get("title", "")).split())[:NAME_CHARS]

    def day(self, field: str) -> date | None:
        value = self.fields.get(field)
        try:
            return date.fromisoformat(value[:10]) if value else None
        except ValueError:
            raise InputError(f"its `{field}` must be a date such as 2026-03-15") from None

    def faults(self, folder: str, exists: Callable[[str], bool]) -> list[str]:
        """Why it may not be committed into this folder of a shelf."""
        found = [f"it has two sections named {name}" for name in self.repeated]
        if missing := [name for name in SECTIONS if name not in self.sections]:
            found.append(f"it lacks the heading {', '.join(f'## {name}' for name in missing)}")
        words = count_words(self.digest)
        if words > DIGEST_WORDS:
            found.append(f"its digest has {words} words, and may have {DIGEST_WORDS}")
        elif not words and "Digest" in self.sections:
            found.append("its digest is empty")
        if kinds := find_secrets(self.front + self.body):
            found.append(f"it holds a secret ({', '.join(kinds)})")
        broken = (link for link in self.links if not exists(target_of(link, folder)))
        return found + [f"its link to {one_line(link, 100)} is broken" for link in broken]


def count_words(text: str) -> int:
    """Count words. In a script without spaces, a word is about two characters."""
    return len(text.split()) + len(_UNSPACED.findall(text)) // 2


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(EPISODE_BYTES + 1)
    except OSError as error:
        raise InputError(str(error.strerror)) from None


def decode(data: bytes) -> str:
    if len(data) > EPISODE_BYTES:
        raise InputError(f"it is larger than {EPISODE_BYTES // 1000} kB")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise InputError("it is not UTF-8 text; save it as UTF-8") from None


def parse(text: str) -> Episode:
    """Take the text apart leniently, so that hand edits can be recalled. `faults` is strict."""
    from markdown_it import MarkdownIt

    text = re.sub(r"\r\n?", "\n", storable(text)).lstrip("\ufeff").strip() + "\n"
    text = re.sub(r"(?m)(^#+|^\w+:)\xa0", r"\1 ", text)  # It looks like a space, but is no syntax.
    fenced = _FRONT.match(text)
    front, body = (fenced[1] or "", text[fenced.end() :].lstrip("\n")) if fenced else ("", text)
    fields, tokens = _fields(front), MarkdownIt().parse(body)
    headings = [
        (at, token.tag, _plain(tokens[at + 1 : at + 2]))
        for at, token in enumerate(tokens)
        if token.type == "heading_open" and token.level == 0
    ]
    level = min((tag for _, tag, name in headings if _section(name)), default="h2")
    starts = [(at, _section(name)) for at, tag, name in headings if tag <= level]
    lines, sections, inside, repeated = body.split("\n"), {}, {}, []
    for (at, name), (end, _) in pairwise([*starts, (len(tokens), None)]):
        if name:
            if name in sections:
                repeated.append(name)
            first = (tokens[at].map or [0, 0])[1]
            last = (tokens[end].map or [0])[0] if end < len(tokens) else len(lines)
            sections[name] = "\n".join(lines[first:last]).strip()
            inside[name] = tokens[at + 2 : end]
    heading = next((name for _, _, name in headings[:1] if not _section(name)), "")
    return Episode(
        front=front,
        body=body,
        fields=fields,
        heading=heading,
        digest=_plain(inside.get("Digest", [])),
        sections=sections,
        repeated=repeated,
        links=_links(tokens),
        folds=_links(inside.get(FOLDS, [])),
    )


def written(front: str, body: str) -> str:
    return f"---\n{front}---\n\n{body}" if front else body


def with_field(front: str, name: str, value: object) -> str:
    """The front matter with this field set or, given None, removed."""
    others = re.sub(rf"(?im)^{name}[ \t]*:.*\n", "", front)
    return others if value is None else f"{others}{name}: {value}\n"


def category_of(name: str) -> str:
    wanted = re.sub(r"closed|[\W_]", "", name.casefold()).removesuffix("s")
    for category in CATEGORIES:
        if category.replace("-", "") == f"{wanted}s":
            return category
    raise InputError(f"its category must be one of {', '.join(CATEGORIES)}")


def target_of(link: str, folder: str) -> str:
    """Where in the shelf a link in a file of this folder leads."""
    return posixpath.normpath(posixpath.join(folder, link)).lstrip("/")


def _fields(front: str) -> dict[str, str]:
    import yaml

    try:
        found = yaml.load(front, yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise InputError("its front matter is not YAML; quote any value that has a colon")
    return {key.lower(): value for key, value in found.items() if isinstance(value, str)}


def _section(heading: str) -> str | None:
    name = heading.strip(" :.").capitalize()
    return name if name in (*SECTIONS, FOLDS) else None


def _plain(tokens: "list[Token]") -> str:
    words = (
        "".join(" " if part.type.endswith("break") else part.content for part in token.children)
        if token.children
        else token.content
        for token in tokens
    )
    return " ".join(" ".join(words).split())


def _links(tokens: "list[Token]") -> list[str]:
    parts = (part for token in tokens for part in token.children or ())
    targets = (str(part.attrGet("href") or part.attrGet("src") or "") for part in parts)
    return [unquote(each.partition("#")[0]) for each in targets if not _ELSEWHERE.match(each)]
