"""The files that were attached to private messages, which the sandbox sees read-only.

A file lasts as long as every item that was made from it is whole.
"""

import hashlib
import os
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from sqlalchemy import select

from ...config.paths import Home
from ...record.database import Record
from ...record.details import DocumentDetail
from ...record.items import load_items
from ...record.schema import items, submission_files
from ...record.storing import Draft
from .backend import WORKSPACE, Mount

FOLDER = "attachments"

_STEM_BYTES, _SUFFIX_CHARS = 180, 12
_NOT_PORTABLE = re.compile(r'[<>:"/\\|?*]')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.I)
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")
# A file is written before its items, and is read in between.
_UNCLAIMED_SECONDS = 3_600


@dataclass(frozen=True, kw_only=True)
class AttachmentDetail(DocumentDetail):
    """Of each item that was made from a kept file."""

    saved: str | None = None
    """The file's name in the folder."""
    digest: str | None = None
    """Tells it from a later file that takes that name."""
    is_summary: bool = False
    """Whether the item describes a large table, and so stands for its rows in the prompt."""


@dataclass(frozen=True)
class SavedFile:
    """A file that has been kept."""

    name: str
    digest: str

    def mark(self, draft: Draft) -> Draft:
        """The draft, tied to this file."""
        detail = AttachmentDetail.of(draft.detail.stored() if draft.detail else None)
        return replace(draft, detail=replace(detail, saved=self.name, digest=self.digest))


def sandbox_path(name: str) -> str:
    return f"{WORKSPACE}/{FOLDER}/{name}"


class AttachedFiles:
    """Keeps, finds and erases them."""

    def __init__(self, home: Home) -> None:
        self.folder, self._texts = home.attachments / "files", home.attachments / "texts"
        self._mount_point = home.workspace / FOLDER

    def keep(self, name: str, data: bytes) -> SavedFile:
        """Write it under its name, or with a number if another file has that."""
        self._prepare()
        for path in map(self.folder.joinpath, _names_for(name)):
            try:
                with path.open("xb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
            except FileExistsError:
                if path.stat().st_size != len(data) or path.read_bytes() != data:
                    continue
                path.touch()
            except OSError:
                path.unlink(missing_ok=True)
                raise
            return SavedFile(path.name, _digest(data))
        raise AssertionError

    def keep_text(self, saved: SavedFile, text: str) -> None:
        """Keep a text that is too long for the record, so that `forget` can search it."""
        self._texts.mkdir(exist_ok=True)
        (self._texts / saved.name).write_text(text, encoding="utf-8")

    def mount(self) -> Mount:
        self._prepare()
        return Mount(self.folder, f"{WORKSPACE}/{FOLDER}")

    def holding(self, holds: Callable[[str], bool], but: Collection[Path]) -> dict[str, str]:
        """For each other file with it in its name or its text, a key and a line to show."""
        return {
            _key(path): f"the attached file {path.name}"
            for path in self._files()
            if path not in but and holds(f"{path.name}\n{self._text_of(path)}")
        }

    def behind(self, record: Record, item_ids: Collection[int]) -> set[Path]:
        """The files that these items were made from."""
        with record.read() as db:
            found = load_items(db, item_ids).values()
        details = (AttachmentDetail.of(each.detail) for each in found)
        saved = {(each.saved, each.digest) for each in details if each.saved}
        files = {path.name: path for path in self._files()} if saved else {}
        return {
            files[name]
            for name, digest in saved
            if name in files and _digest(files[name].read_bytes()) == digest
        }

    def erase(self, record: Record, item_ids: Collection[int], keys: Collection[str]) -> None:
        chosen = [path for path in self._files() if _key(path) in keys]
        for path in (*self.behind(record, item_ids), *chosen):
            self._delete(path)

    def sweep(self, record: Record) -> None:
        """Delete the files that no item names, as a deleted thread or a crash leaves them."""
        if not (files := self._files()):
            return
        saved = items.c.detail["saved"].as_string()
        with record.read() as db:
            is_any_arriving = db.scalar(select(submission_files.c.submission_id).limit(1))
            enclosed = items.c.kind.in_(("document", "enclosure"))
            named = set(db.scalars(select(saved).where(enclosed, saved.is_not(None))))
        for path in files:
            is_new = time.time() - path.stat().st_mtime < _UNCLAIMED_SECONDS
            if path.name not in named and not (is_new and is_any_arriving):
                self._delete(path)

    def _prepare(self) -> None:
        """Make the folder, and an empty one to mount it on. What has that name is moved aside."""
        self.folder.parent.mkdir(mode=0o700, exist_ok=True)
        self.folder.mkdir(exist_ok=True)
        if not (ignore := self.folder / ".gitignore").exists():
            ignore.write_text("*\n")  # The workspace's history is out of erasure's reach.
        point = self._mount_point
        if point.is_symlink() or (point.exists() and (not point.is_dir() or any(point.iterdir()))):
            others = (point.with_name(f"{FOLDER}-{number}") for number in count(2))
            point.rename(next(each for each in others if not os.path.lexists(each)))
        point.mkdir(parents=True, exist_ok=True)

    def _files(self) -> list[Path]:
        return sorted(self.folder.glob("[!.]*"))

    def _text_of(self, path: Path) -> str:
        for source in (self._texts / path.name, path):
            with suppress(OSError, UnicodeDecodeError):
                return source.read_text(encoding="utf-8")
        return ""

    def _delete(self, path: Path) -> None:
        (self._texts / path.name).unlink(missing_ok=True)
        path.unlink(missing_ok=True)


def _names_for(given: str) -> Iterator[str]:
    """The nearest name that every file system takes, and then the same with numbers."""
    name = _NOT_PORTABLE.sub("_", "".join(filter(str.isprintable, given))).rstrip(". ")
    if not name or name.startswith(".") or _DEVICE.match(name):
        name = f"_{name}"
    suffix = Path(name).suffix if len(Path(name).suffix) <= _SUFFIX_CHARS else ""
    stem = name.removesuffix(suffix).encode()[:_STEM_BYTES].decode(errors="ignore")
    yield stem + suffix
    yield from (f"{stem}-{number}{suffix}" for number in count(2))


def _digest(data: bytes) -> str:
    """It has no digits, so that no number that is to be forgotten is found in it."""
    return hashlib.sha256(data).hexdigest()[:16].translate(_AS_LETTERS)


def _key(path: Path) -> str:
    return f"attached:{_digest(os.fsencode(path.name))}"
