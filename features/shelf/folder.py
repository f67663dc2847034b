"""One shelf's files: what they say now, and which of them may be committed."""

import hashlib
import os
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path

from ...config.errors import InputError, StorageError
from ...config.limits import storable
from ...memory.secrets import find_secrets, redact
from . import catalogue
from .entries import ShelfEntry
from .episode import CATEGORIES, decode, parse, read_file
from .redaction import redact_own

_OURS_IN_NAME = re.compile(r"^\d{4}-\d\d-\d\d-|redacted-own-pattern|-\d\d?$")
"""What we add to a file's name, which a broad pattern must not count as a match."""


def shelf_names(root: Path) -> list[str]:
    return sorted(path.name for path in root.glob("[!.]*") if path.is_dir())


def blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def pages_under(folder: Path, names: Collection[str]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """The Markdown files in these subfolders. A link is not followed: it may lead anywhere."""
    for name in names:
        if (folder / name).is_symlink():
            continue
        with suppress(FileNotFoundError, NotADirectoryError):
            for each in list(os.scandir(folder / name)):
                if each.name.startswith(".") or storable(each.name) != each.name:
                    continue
                if each.is_dir(follow_symlinks=False):
                    yield from pages_under(folder, [f"{name}/{each.name}"])
                elif each.is_file(follow_symlinks=False) and each.name.lower().endswith(".md"):
                    yield f"{name}/{each.name}", each


@dataclass(frozen=True)
class Folder:
    """One shelf's folder. It reads its files once."""

    path: Path
    patterns: Sequence[str]
    """The owner's own, for what is redacted."""

    def redacted(self, text: str) -> str:
        return redact_own(redact(text), self.patterns)

    @cached_property
    def files(self) -> dict[str, bytes]:
        found = sorted(name for name, _ in pages_under(self.path, CATEGORIES))
        return {name: self._read(name) for name in found}

    @cached_property
    def blobs(self) -> dict[str, str]:
        return {path: blob_id(data) for path, data in self.files.items()}

    def holds(self, path: str) -> bool:
        return not path.startswith("..") and os.path.lexists(self.path / path)

    def faults(self, path: str) -> list[str]:
        try:
            episode = parse(text := decode(self.files[path]))
            texts = (text, _OURS_IN_NAME.sub("", posixpath.basename(path).removesuffix(".md")))
            matches_own = any(redact_own(each, self.patterns) != each for each in texts)
            for field in ("date", "expires"):
                episode.day(field)
        except InputError as error:
            return [str(error)]
        named = ["its name holds a secret"] if find_secrets(path) else []
        if matches_own:
            named.append("it holds a match of shelf.redact")
        return named + episode.faults(posixpath.dirname(path), self.holds)

    def entries(self, known: Sequence[ShelfEntry], today: date) -> list[ShelfEntry]:
        """The known entries as the files now have them, and one with no id for each new file."""
        by_path = {entry.path: entry for entry in known}
        gone = [each for each in known if each.state != "draft" and each.path not in self.files]
        found = []
        for path, blob in self.blobs.items():
            entry = by_path.get(path) or ShelfEntry(
                state="shelved", shelf=self.path.name, path=path, date=today
            )
            if entry.blob != blob:
                try:
                    entry = entry.with_content(parse(self.redacted(decode(self.files[path]))))
                except InputError:  # What it last said stands until it can be read again.
                    if entry.id:
                        found.append(entry)
                    continue
            if not entry.id and (old := _before_renaming(entry, blob, gone)):
                gone.remove(old)
                former = [*old.former_paths, old.path]
                entry = replace(entry, id=old.id, former_paths=former)
                entry = replace(entry, origin=old.origin, tainted=old.tainted)
            state = "expired" if entry.state == "expired" else "shelved"
            found.append(replace(entry, state=state, blob=blob))
        return found + [replace(entry, state="removed") for entry in gone]

    def drift(self, listed: Sequence[ShelfEntry]) -> dict[str, bytes | None]:
        """The generated pages that are not as they should be, with None for one to delete."""
        wanted = {path: text.encode() for path, text in catalogue.pages(listed).items()}
        found = [catalogue.INDEX, *(name for name, _ in pages_under(self.path, [catalogue.MONTHS]))]
        return {
            path: wanted.get(path)
            for path in {*wanted, *filter(catalogue.is_generated, found)}
            if self._page(path) != wanted.get(path)
        }

    def write(self, path: str, data: bytes | None) -> None:
        """Write or delete a file in one step, and in place of a link rather than through it."""
        target = self.path / path
        if not target.parent.resolve().is_relative_to(self.path.resolve()):
            raise StorageError(f"{target.parent} leads out of the shelf. Make it a folder.")
        if data is None:
            target.unlink(missing_ok=True)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(".writing")
        draft.unlink(missing_ok=True)
        draft.write_bytes(data)
        draft.replace(target)

    def _page(self, path: str) -> bytes | None:
        page = self.path / path
        return page.read_bytes().replace(b"\r\n", b"\n") if page.is_file() else None

    def _read(self, path: str) -> bytes:
        try:
            return read_file(self.path / path)
        except InputError as error:
            raise StorageError(f"{self.path / path}: {error}.") from None


def _before_renaming(new: ShelfEntry, blob: str, gone: list[ShelfEntry]) -> ShelfEntry | None:
    """The entry that a renamed file had. It must still be erased with its sources."""
    alike = (
        old for old in gone if old.blob == blob or (old.title, old.date) == (new.title, new.date)
    )
    return next(alike, None)
