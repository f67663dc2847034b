"""Opens another program's SQLite database and compressed files, and changes nothing of them."""

import io
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, Any

from ....config.errors import one_line
from ..base import Importer
from ..input_files import ARCHIVE_EXPANSION, refusal
from ..json_stream import VALUE_CHARS, JsonStream

_HARMLESS_BYTES = 10**7


class Database:
    """Reads the rows of tables."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        # A view could run for ever, so only plain tables are read.
        found = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        self.tables = {name for (name,) in found}

    def rows(self, table: str, rest: str = "", *values: object) -> Iterator[dict[str, Any]]:
        """A table's rows, with whichever columns this version has. None, if it has no table."""
        if table in self.tables:
            found = self._connection.execute(f"SELECT * FROM {table} {rest}", values)
            names = [each[0] for each in found.description]
            yield from (dict(zip(names, row, strict=True)) for row in found)


@contextmanager
def database(importer: Importer, table: str) -> Iterator[Database]:
    """The importer's file, which must have this table, with what its write-ahead log holds."""
    file = importer.file
    path, log = file.path, importer.beside.get(file.path.with_name(f"{file.path.name}-wal"))
    has_log = bool(log) if file.depth else path.with_name(f"{path.name}-wal").exists()
    with ExitStack() as stack:
        if file.depth:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            path = folder / path.name
            for each in filter(None, [file, log]):
                with each.open() as stream, (folder / each.path.name).open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
        # Without a log no program has it open, and `immutable` makes no files beside it.
        address = f"{path.resolve().as_uri()}?{'mode=ro' if has_log else 'immutable=1'}"
        try:
            connection = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
            connection.text_factory = lambda data: data.decode(errors="replace")
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, VALUE_CHARS)
            connection.execute("BEGIN")
            if table not in (found := Database(connection)).tables:
                raise refusal(file.path, f"has no table {table}, so it holds no conversations")
            yield found
        except sqlite3.Error as error:
            raise refusal(file.path, f"cannot be read ({one_line(error, 100)})") from None


def compressed_records(stream: IO[bytes], size: int, name: object) -> Iterator[Any]:
    """The JSON values in so many bytes of Zstandard."""
    import zstandard

    try:
        with zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True) as plain:
            for record in JsonStream(io.TextIOWrapper(plain, "utf-8"), name).records():
                if plain.tell() > max(_HARMLESS_BYTES, size * ARCHIVE_EXPANSION):
                    raise refusal(name, f"unpacks to more than {ARCHIVE_EXPANSION} times its size")
                yield record
    except zstandard.ZstdError as error:
        raise refusal(name, f"is damaged ({one_line(error, 100)})") from None
