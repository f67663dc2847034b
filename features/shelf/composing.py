"""Makes a text fit to be shelved, and names its file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from operator import attrgetter

from anyascii import anyascii

from ...config.errors import InputError
from ...memory.secrets import redact
from .entries import ShelfEntry
from .episode import EPISODE_BYTES, category_of, decode, parse, with_field, written
from .folder import Folder

_SLUG_CHARS = 40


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
    episode = parse(redact(decode(text[: EPISODE_BYTES + 1].encode("utf-8", "replace"))))
    category = category_of(category or episode.fields.get("category") or "topics")
    faults = episode.faults(category, folder.holds)
    if not (title := episode.title or " ".join(redact(title).split())):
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
