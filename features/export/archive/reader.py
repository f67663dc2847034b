"""One home's export, as it lies in a folder or a ZIP."""

from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import Table

from ....config.errors import one_line
from ....memory.importers.input_files import InputFile, refusal
from ....memory.importers.json_stream import JsonStream
from ....record.schema import REVISION
from . import contents as rows
from .contents import FORMAT, MANIFEST, exported_tables, is_carried


class Exported:
    """Reads the rows, files and forked agents of one home's export."""

    def __init__(self, root: Path, entries: dict[Path, InputFile]) -> None:
        self.root, self._entries = root, entries
        with entries[root / MANIFEST].open_text() as file:
            about = JsonStream(file, root / MANIFEST).value()
        try:
            is_newer = about["format"] > FORMAT or about["schema"] > REVISION
            self.counts = {name: int(count) for name, count in about["rows"].items()}
            self.items = self.counts["items"]
        except (AttributeError, LookupError, TypeError, ValueError):
            raise refusal(root / MANIFEST, "is damaged") from None
        if is_newer or self.counts.keys() - {table.name for table in exported_tables()}:
            raise refusal(root, "was written by a newer Everthread. Upgrade")

    def rows(self, table: Table) -> Iterator[rows.Row]:
        path, read, count = self.root / "record" / f"{table.name}.jsonl", rows.row_reader(table), 0
        if not (expected := self.counts.get(table.name)):
            return
        if path not in self._entries:
            raise refusal(path, "is missing")
        with self._entries[path].open_text() as file:
            stream = JsonStream(file, path)
            for fields in stream.records():
                try:
                    yield read(fields)
                except (AttributeError, TypeError, ValueError) as error:
                    raise stream.fault(one_line(error, 100)) from None
                count += 1
        if count != expected:
            raise refusal(path, f"is cut off or was edited: it has {count:,} of {expected:,} rows")

    def files(self, folders: tuple[str, ...]) -> dict[Path, InputFile]:
        """The export's files in these folders, by their paths within a home."""
        base = self.root / "files"
        inside = (path.relative_to(base) for path in self._entries if base in path.parents)
        return {
            path: self._entries[base / path]
            for path in inside
            if any(map(path.is_relative_to, folders)) and is_carried(path)
        }

    def agents(self) -> dict[str, "Exported"]:
        roots = (path.parent for path in self._entries if path.name == MANIFEST)
        forks = (root for root in roots if root.parent == self.root / "agents")
        return {root.name: Exported(root, self._entries) for root in forks}
