"""Personalities: Markdown files that both the owner and the model edit. Every version is kept."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path

from filelock import FileLock
from merge3 import Merge3
from sqlalchemy import Column, Connection, ForeignKey, Index, Table, Text, func, select

from ..config.errors import InputError
from ..config.limits import PERSONALITY_CHARS, checked_file_name, storable
from ..config.paths import write_private
from ..record.database import Record
from ..record.items import Origin, any_untrusted, load_items
from ..record.schema import EXPORTED, items, metadata
from ..record.storing import Draft, store

personality_versions = Table(
    "personality_versions",
    metadata,
    Column("item_id", ForeignKey("items.id"), primary_key=True),
    Column("name", Text, nullable=False),
    Index("personality_versions_by_name", "name", "item_id"),
    info=EXPORTED,
)


log = logging.getLogger(__name__)

COMMON = "common"

_EDIT_SIMILARITY = 0.75
"""How alike two lines are if one is an edit of the other."""
_FIRST_COMMON = Path(__file__).with_name("common.md")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_DESCRIPTION = re.compile(r"^description[ \t]*:[ \t]*[>|]?-?(.*(?:\n[ \t]+.*)*)", re.M | re.I)


@dataclass(frozen=True)
class Personality:
    name: str
    source: str
    """The whole file."""

    @property
    def body(self) -> str:
        head = _FRONT_MATTER.match(self.source)
        return self.source[head.end() if head else 0 :].strip()

    @property
    def description(self) -> str:
        head = _FRONT_MATTER.match(self.source)
        stated = _DESCRIPTION.search(head[1]) if head else None
        text = stated[1] if stated else self.body.partition("\n")[0].lstrip("# ")
        return " ".join(text.split()).strip("\"'")[:200]


@dataclass(frozen=True)
class Version:
    id: str
    time: datetime
    author: Origin
    source: str


class Personalities:
    def __init__(self, record: Record, folder: Path) -> None:
        self._record, self._folder = record, folder
        self._kept: dict[str, str] = {}

    def all(self) -> dict[str, Personality]:
        """Every personality as its file is now. An edit by the owner is noticed, and kept, here."""
        if not self._path(COMMON).exists():
            with self._lock():
                if not self._path(COMMON).exists():
                    write_private(self._path(COMMON), _FIRST_COMMON.read_text(encoding="utf-8"))
        found = {}
        for path in _files(self._folder):
            try:
                if (source := _read(path)) != self._kept.get(name := path.stem.casefold()):
                    with self._lock():
                        source = self._current(name)
                found[name] = Personality(name, source)
            except InputError as error:
                log.warning("%s It is left out.", error)
        return found

    def get(self, name: str) -> Personality:
        found = self.all()
        if personality := found.get(_key(name)):
            return personality
        raise InputError(f"There is no personality {name!r}. There are: {', '.join(found)}.")

    def update(self, name: str, new_text: str, old_text: str = "", description: str = "") -> None:
        """The model's edit: replace `old_text`, or append, in the file as it is at this moment.

        The policy lets no new text through that is tainted and that the owner has not seen.
        """
        self.all()
        with self._lock():
            source = before = self._current(_key(name))
            if not old_text:
                source = f"{source.rstrip()}\n{new_text.strip()}\n".lstrip()
            elif source.count(old_text) == 1:
                source = source.replace(old_text, new_text)
            else:
                raise InputError(
                    f"old_text must occur exactly once in {name}, which the owner may have edited. "
                    f"It now reads:\n{source}"
                )
            tainted = bool(before) and not self.are_trusted(name)
            self._write(_key(name), _with_description(source, description), "agent", tainted)

    def save(self, name: str, source: str, *, edited_from: str | None = None) -> None:
        """The owner's edit. Changes made since `edited_from` was read are merged in."""
        with self._lock():
            current = self._current(_key(name))
            if edited_from is not None:
                base = self.without_erased(edited_from, edited_from)
                source = _merge(base, self.without_erased(source, edited_from), current)
            self._write(_key(name), source, "owner")

    def restore(self, name: str, version_id: str) -> None:
        """Save an earlier version as the newest."""
        sources = {each.id: each.source for each in self.versions(name)}
        if (source := sources.get(version_id.removeprefix("#"))) is None:
            raise InputError(f"{name} has no version {version_id}.")
        self.save(name, source)

    def without_erased(self, draft: str, edited_from: str) -> str:
        """An editor's text, less the lines that were erased since it read `edited_from`.

        Those are in no kept version any more. One that was only touched up goes too.
        """
        with self._record.read() as db:
            sources = db.scalars(select(items.c.text).join(personality_versions)).all()
        kept = {line for source in sources for line in (source or "").splitlines()}
        erased = [line for line in edited_from.splitlines() if line.strip() and line not in kept]
        return "".join(
            line
            for line in draft.splitlines(True)
            if line.splitlines()[0] in kept or not _holds_any(line, erased)
        )

    def rename(self, new_name: Callable[[str], str]) -> None:
        """Give each personality, and its kept versions, the name that the function makes of its."""
        with self._lock(), self._record.write() as db:
            for name in db.scalars(select(personality_versions.c.name).distinct()).all():
                if (new := new_name(name)) != name:
                    if (path := self._path(name)).exists():
                        path.replace(self._path(new))
                    own = personality_versions.c.name == name
                    db.execute(personality_versions.update().where(own).values(name=new))
        self._kept.clear()

    def remove_lines(self, should_remove: Callable[[str], bool]) -> None:
        """Take lines out of every file and out of every version that was kept."""

        def without(source: str) -> str:
            return "".join(
                line for line in source.splitlines(True) if not should_remove(line.splitlines()[0])
            )

        with self._lock():
            for path in _files(self._folder):
                with suppress(InputError):  # Unreadable, it was never kept or shown either.
                    if (kept := without(source := _read(path))) != source:
                        write_private(path, kept)
            with self._record.write() as db:
                versions = select(items.c.id, items.c.text).join(personality_versions)
                for item_id, source in db.execute(versions.where(items.c.text.is_not(None))).all():
                    db.execute(
                        items.update().where(items.c.id == item_id).values(text=without(source))
                    )

    def versions(self, name: str) -> list[Version]:
        """A personality's kept versions, oldest first."""
        self.all()
        with self._record.read() as db:
            return _versions(db, _key(name))

    def are_trusted(self, *names: str) -> bool:
        """Whether the latest version of each of these, or of all, is trusted text."""
        names = names or tuple(path.stem for path in _files(self._folder))
        own = personality_versions.c.name.in_([_key(name) for name in names])
        latest = select(func.max(personality_versions.c.item_id)).where(own)
        with self._record.read() as db:
            ids = db.scalars(latest.group_by(personality_versions.c.name)).all()
            return not any_untrusted(load_items(db, ids).values())

    def _lock(self) -> FileLock:
        self._folder.mkdir(exist_ok=True)
        return FileLock(f"{self._folder}.lock")

    def _path(self, name: str) -> Path:
        existing = (path for path in _files(self._folder) if path.stem.casefold() == name)
        return next(existing, None) or self._folder / f"{checked_file_name(name, 'personality')}.md"

    def _current(self, name: str) -> str:
        path = self._path(name)
        if not path.exists():
            return ""
        self._keep(name, source := _read(path), "owner")
        return source

    def _write(self, name: str, source: str, author: Origin, tainted: bool = False) -> None:
        if len(source) > PERSONALITY_CHARS:
            raise InputError(f"A personality holds at most {PERSONALITY_CHARS:,} characters.")
        source = storable(source).replace("\r\n", "\n")
        self._keep(name, source, author, tainted)
        write_private(self._path(name), source)

    def _keep(self, name: str, source: str, author: Origin, tainted: bool = False) -> None:
        with self._record.write() as db:
            if [version.source for version in _versions(db, name, last=1)] != [source]:
                (item_id,) = store(db, [Draft("personality", source, author, tainted=tainted)])
                db.execute(personality_versions.insert(), {"item_id": item_id, "name": name})
        self._kept[name] = source


def unreadable_files(folder: Path) -> Iterator[str]:
    """What is wrong with each file that cannot be used."""
    for path in _files(folder):
        try:
            _read(path)
        except InputError as error:
            yield str(error)


def _files(folder: Path) -> list[Path]:
    paths = folder.glob("[!.]*.[mM][dD]")
    return sorted((path for path in paths if path.is_file()), key=lambda path: path.stem.casefold())


def _key(name: str) -> str:
    return name.strip().casefold().removesuffix(".md")


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > PERSONALITY_CHARS * 8:
            raise InputError(f"{path}: is longer than {PERSONALITY_CHARS:,} characters.")
        return storable(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def _versions(db: Connection, name: str, last: int | None = None) -> list[Version]:
    query = (
        select(items.c.id, items.c.time, items.c.origin, items.c.text)
        .join(personality_versions)
        .where(personality_versions.c.name == name, items.c.text.is_not(None))
        .order_by(personality_versions.c.item_id.desc())
        .limit(last)
    )
    return [Version(str(row.id), *row[1:]) for row in db.execute(query)][::-1]


def _with_description(source: str, description: str) -> str:
    if not description.strip():
        return source
    line = f"description: {' '.join(description.split())}"
    if not (head := _FRONT_MATTER.match(source)):
        return f"---\n{line}\n---\n{source}"
    others = _DESCRIPTION.sub("", head[1]).strip()
    return "\n".join(filter(None, ["---", line, others, "---"])) + source[head.end() :]


def _holds_any(line: str, others: list[str]) -> bool:
    is_inside = any(other.strip() in line for other in others if len(other.split()) > 1)
    return is_inside or bool(get_close_matches(line.strip(), others, 1, _EDIT_SIMILARITY))


def _merge(base: str, ours: str, theirs: str) -> str:
    """Both sides' changes, line by line. Where they changed the same lines, both versions stay."""
    lines: list[str] = []
    for kind, *sides in Merge3(
        base.splitlines(), ours.splitlines(), theirs.splitlines()
    ).merge_groups():
        lines += sides[0] if kind != "conflict" else dict.fromkeys([*sides[1], *sides[2]])
    return "\n".join(lines) + "\n"
