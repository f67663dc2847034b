"""A rollup stands for several episodes in the index. The originals stay as they are."""

import posixpath
import re
from collections.abc import Sequence

from ...config.errors import InputError
from . import catalogue
from .entries import ShelfEntry
from .episode import DIGEST_WORDS, FOLDS, NOTHING, SECTIONS, count_words, parse, target_of

_RELATIVE_LINK = re.compile(r"(?<=\]\()(?![a-zA-Z][\w+.-]*:|[/#<])[^()\s]+")


def rollup(originals: Sequence[ShelfEntry], title: str, digest: str | None) -> str:
    """The text of an episode that stands for these in the index. It takes no model."""
    oldest_first = sorted(originals, key=lambda entry: (entry.date, entry.id))
    if len(oldest_first) < 2 or len({entry.shelf for entry in oldest_first}) > 1:
        raise InputError("A rollup takes two or more episodes of one shelf.")
    if waiting := [entry for entry in oldest_first if entry.state != "shelved"]:
        raise InputError(f"#{waiting[0].id} is {waiting[0].state}, so it cannot be folded.")
    parts = [f"# {' '.join(title.split())}", "## Digest", digest or _digest(oldest_first)]
    told = [(entry, parse(entry.body).sections) for entry in oldest_first]
    for name in SECTIONS[1:]:
        # The digests say what was done; the details are a link away.
        source = "Digest" if name == "Done" else name
        said = [
            f"### {entry.title} ({entry.date})\n\n{_moved(text, entry)}"
            for entry, sections in told
            if not NOTHING.fullmatch(text := sections.get(source, ""))
        ]
        parts += [f"## {name}", *(said or ["Nothing."])]
    links = (f"- {entry.date} {catalogue.link_to(entry, '../')}" for entry in oldest_first)
    return "\n\n".join([*parts, f"## {FOLDS}", "\n".join(links)])


def _digest(entries: Sequence[ShelfEntry]) -> str:
    head = f"{len(entries)} episodes, {entries[0].date} to {entries[-1].date}:"
    words = f"{head} {'; '.join(entry.title for entry in entries)}."[: DIGEST_WORDS * 8].split()
    while len(words) > 1 and count_words(" ".join(words)) > DIGEST_WORDS:
        words.pop()
    return " ".join(words)


def _moved(text: str, entry: ShelfEntry) -> str:
    """The text, with its links and headings as they must be in the rollup."""
    folder = posixpath.dirname(entry.path)
    text = _RELATIVE_LINK.sub(lambda link: f"../{target_of(link[0], folder)}", text)
    return re.sub(r"(?m)^(#{2,5} )", r"#\1", text)
