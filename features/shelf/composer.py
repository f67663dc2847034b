"""Makes a text fit to be shelved, names its file, and writes rollups of several episodes."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from operator import attrgetter

from anyascii import anyascii

from ...config.errors import InputError
from . import catalogue
from .entries import ShelfEntry
from .episode import (
    DIGEST_WORDS,
    EPISODE_BYTES,
    FOLDS,
    NOTHING,
    SECTIONS,
    category_of,
    count_words,
    decode,
    parse,
    target_of,
    with_field,
    written,
)
from .folder import Folder

_RELATIVE_LINK = re.compile(r"(?<=\]\()(?![a-zA-Z][\w+.-]*:|[/#<])[^()\s]+")
_SLUG_CHARS = 40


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
            f"### {entry.title} ({entry.date})\n\n{_relocated(text, entry)}"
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


def _relocated(text: str, entry: ShelfEntry) -> str:
    """The text, with its links and headings as they must be in the rollup."""
    folder = posixpath.dirname(entry.path)
    text = _RELATIVE_LINK.sub(lambda link: f"../{target_of(link[0], folder)}", text)
    return re.sub(r"(?m)^(#{2,5} )", r"#\1", text)


@contextmanager
def refusing(what: object) -> Iterator[None]:
    """Makes a sentence of a fault that is found in an episode."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{what}: {error}. Nothing was shelved.") from None


def composed(
    text: str, folder: Folder, category: str | None, title: str, today: date
) -> ShelfEntry:
    episode = parse(folder.redacted(decode(text[: EPISODE_BYTES + 1].encode("utf-8", "replace"))))
    category = category_of(category or episode.fields.get("category") or "topics")
    faults = episode.faults(category, folder.holds)
    if not (title := episode.title or " ".join(folder.redacted(title).split())):
        faults.append("it has no title; start it with a line such as `# Moving house`")
    if faults:
        raise InputError("; ".join(faults))
    day = episode.day("date") or today
    front = with_field(with_field(episode.front, "date", day), "category", category)
    body = episode.body if episode.heading else f"# {title}\n\n{episode.body}"
    entry = ShelfEntry(state="draft", shelf=folder.path.name, path=f"{category}/", date=day)
    return entry.with_content(parse(decode(written(front, body).encode())))


def is_same(new: ShelfEntry, old: ShelfEntry, today: date) -> bool:
    """Whether they are one episode. A text without a date gets today's, which is no difference."""
    content = attrgetter("shelf", "category", "expires", "body")
    return content(new) == content(old) and new.date in (old.date, today)


def free_path(entry: ShelfEntry, folder: Folder, known: Sequence[ShelfEntry]) -> str:
    """A path that no episode has ever had, so that purging one cannot take another's history."""
    words = re.sub(r"[^a-z0-9]+", "-", anyascii(entry.title).lower())
    stem = f"{entry.category}/{entry.date}-{words[:_SLUG_CHARS].strip('-') or 'episode'}"
    taken = {path for each in known for path in (each.path, *each.former_paths)}
    path, number = f"{stem}.md", 1
    while path in taken or folder.holds(path):
        number += 1
        path = f"{stem}-{number}.md"
    return path
