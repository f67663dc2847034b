"""Finds the files to import, and checks them all before any is stored."""

from collections.abc import Sequence
from datetime import tzinfo
from itertools import combinations
from pathlib import Path

from ...config.errors import InputError
from ...config.paths import StrPath, user_path
from ..documents.library import DocumentImport
from ..documents.loaders import SUFFIXES, format_of, refusal
from ..record.database import Record
from .importer import Import
from .jsonl import JsonLines


def check_files(
    record: Record, paths: Sequence[StrPath], zone: tzinfo, me: str | None
) -> list[Import | DocumentImport]:
    imports: dict[Path, Import | DocumentImport] = {}
    for file in (file for path in paths for file in _files_at(user_path(path))):
        if (form := format_of(file)) == "history":
            imports[file] = Import(record, JsonLines(file, zone, me))
        else:
            imports[file] = DocumentImport(record, file, form)
    if histories := {file: each for file, each in imports.items() if isinstance(each, Import)}:
        _check_together(histories, me)
    return list(imports.values())


def _files_at(path: Path) -> list[Path]:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise refusal(path, "is read twice, so it must be a file")
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in SUFFIXES and file.is_file() and file.stat().st_size
        # Hidden folders, and the lock files that Word leaves beside an open document.
        if not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
    ]
    if not found:
        raise refusal(path, f"holds no {', '.join(SUFFIXES)} file")
    return found


def _check_together(imports: dict[Path, Import], me: str | None) -> None:
    for (one, first), (other, second) in combinations(imports.items(), 2):
        if first.clashes_with(second):
            raise refusal(other, f"and {one} give different messages the same thread and id")
    speakers = {speaker for each in imports.values() for speaker in each.speakers}
    if me and me.strip().casefold() not in {speaker.casefold() for speaker in speakers}:
        raise InputError(
            f"No speaker is named {me!r}; there are {', '.join(sorted(speakers)[:10])}. "
            "Nothing was imported."
        )
