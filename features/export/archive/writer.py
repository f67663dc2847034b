"""Writes one home's export. The same data always gives the same bytes."""

import json
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....config.paths import Home
from ....config.wording import counted
from ....memory.index.indexer import Progress
from ....record.database import Record
from ....record.schema import REVISION
from ..databases import unknown_tables
from . import contents as rows
from .contents import CODE_FOLDERS, FOLDERS, FORMAT, MANIFEST, exported_tables, is_carried
from .pages import pages

HIDDEN = "[secret]"

_SEARCHED_BYTES = 20_000_000
_NOT_FOLLOWING = sum(getattr(os, flag, 0) for flag in ("O_NOFOLLOW", "O_NONBLOCK"))


@dataclass
class ExportReport:
    path: str
    rows: dict[str, int] = field(default_factory=dict)
    files: int = 0
    left_out: list[str] = field(default_factory=list)
    """Links, pipes and sockets."""
    unknown_tables: list[str] = field(default_factory=list)
    agents: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        counts = [counted(self.rows[f"{name}s"], name) for name in ("item", "thread", "fact")]
        counts += [counted(self.files, "file"), *(f"the agent {name}" for name in self.agents)]
        text = f"{self.path}: exported {', '.join(counts)}."
        if self.left_out:
            text += f" Left out {len(self.left_out):,} links and special files."
        for name in self.unknown_tables:
            text += f" Left out the table {name}, whose feature is not installed."
        return text


class Export:
    """Writes one home's export into a folder, without the given secrets."""

    def __init__(self, folder: Path, secrets: Iterable[str]) -> None:
        self._folder, self._secrets = folder, sorted(secrets, key=lambda each: (-len(each), each))
        self.report = ExportReport(str(folder))

    def write(self, record: Record, home: Home, progress: Progress) -> ExportReport:
        tables = exported_tables()
        with record.read() as db:
            self.report.unknown_tables = unknown_tables(db)
            for number, table in enumerate(tables):
                progress("Exporting", number, len(tables) + 2)
                lines = (
                    json.dumps(self._hide(row), ensure_ascii=False) + "\n"
                    for row in rows.exported_rows(db, table)
                )
                self.report.rows[table.name] = self._write(f"record/{table.name}.jsonl", lines)
            for name, pieces in pages(db, self._hide):
                self._write(name, map(self._hide, pieces))
        progress("Exporting", len(tables) + 1, len(tables) + 2)
        for name in (*FOLDERS, *CODE_FOLDERS):
            self._copy_all(home.root / name, self._folder / "files" / name)
        # Last, so that an export which was cut short is not taken for a whole one.
        about = {"format": FORMAT, "schema": REVISION, "rows": self.report.rows}
        self._write(MANIFEST, [json.dumps(about, indent=2, sort_keys=True), "\n"])
        return self.report

    def _write(self, name: str, pieces: Iterable[str]) -> int:
        path, count = self._folder / name, 0
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            for piece in pieces:
                file.write(piece)
                count += 1
        return count

    def _hide(self, value: Any) -> Any:
        """The value without any key of the settings, which a message may have repeated."""
        if isinstance(value, str):
            for secret in self._secrets:
                value = value.replace(secret, HIDDEN)
        elif isinstance(value, dict) and self._secrets:
            return {key: self._hide(each) for key, each in value.items()}
        elif isinstance(value, list):
            return [self._hide(each) for each in value]
        return value

    def _copy_all(self, source: Path, target: Path) -> None:
        root = source.resolve()  # The owner may have linked the folder itself.
        for path in _files_under(root):
            if not is_carried(source.name / path.relative_to(root)):
                continue
            if self._copy(path, target / path.relative_to(root)):
                self.report.files += 1
            else:
                self.report.left_out.append(str(path))

    def _copy(self, path: Path, target: Path) -> bool:
        """Copy a plain file, checking what was opened: sandboxed code may be swapping links in."""
        if not stat.S_ISREG(path.lstat().st_mode):
            return False
        with open(
            path, "rb", opener=lambda name, flags: os.open(name, flags | _NOT_FOLLOWING)
        ) as file:
            status = os.fstat(file.fileno())
            if path.resolve() != path or not os.path.samestat(status, path.lstat()):
                return False
            data = file.read(_SEARCHED_BYTES)
            if b"\0" not in data:  # A binary file would be ruined by a change of length.
                for secret in self._secrets:
                    data = data.replace(secret.encode(), HIDDEN.encode())
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as copy:
                copy.write(data)
                shutil.copyfileobj(file, copy)
        target.chmod(status.st_mode & 0o755 | 0o600)
        return True


def _files_under(root: Path) -> Iterator[Path]:
    if root.is_file():
        yield root
    for folder, folders, names in os.walk(root):
        links = [name for name in folders if Path(folder, name).is_symlink()]
        yield from (Path(folder, name) for name in (*names, *links))
