"""The files at a path: itself, those in a folder, or those in a ZIP, which is never unpacked."""

import io
import json
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath
from typing import IO

from ...config.errors import InputError, one_line

ARCHIVE_FILES = 500_000
ARCHIVE_BYTES = 200 * 10**9
ARCHIVE_EXPANSION = 300
ARCHIVE_DEPTH = 2

_HARMLESS_BYTES = 50 * 10**6
_HEAD_BYTES = 16_384
# Hidden files, the locks that Word leaves beside an open document, and what macOS adds to a ZIP.
_HIDDEN = (".", "~$", "__MACOSX")


def refusal(path: object, problem: str) -> InputError:
    return InputError(f"{path}: {problem}. Nothing was imported.")


def cause_of(error: InputError, path: Path) -> str:
    """What a refusal says is wrong with the file."""
    return str(error).removeprefix(str(path)).removesuffix(". Nothing was imported.").lstrip(":, ")


@dataclass(frozen=True)
class InputFile:
    path: Path
    """Inside an archive, the archive's path followed by the member's."""
    size: int
    modified: datetime
    opener: Callable[[], IO[bytes]]
    depth: int = 0
    """How many archives it is in."""
    is_refused: bool = False

    @classmethod
    def at(cls, path: Path) -> "InputFile":
        try:
            status = path.stat()
        except OSError as error:
            raise refusal(path, str(error.strerror)) from None
        if not path.is_file():
            raise refusal(path, "is read twice, so it must be a file")
        modified = datetime.fromtimestamp(status.st_mtime, UTC)
        return cls(path, status.st_size, modified, partial(path.open, "rb"))

    @classmethod
    def refused(cls, path: Path, problem: str, depth: int = 0) -> "InputFile":
        """One of a folder's or an archive's files, which gives this problem when it is opened."""

        def opener() -> IO[bytes]:
            raise refusal(path, problem)

        return cls(path, 1, datetime.now(UTC), opener, depth, is_refused=True)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as stream:
                yield stream
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise refusal(self.path, f"is damaged ({one_line(error, 100)})") from None
        except OSError as error:
            raise refusal(self.path, error.strerror or one_line(error)) from None

    @contextmanager
    def open_text(self, errors: str = "strict") -> Iterator[io.TextIOWrapper]:
        try:
            with self.open() as stream, io.TextIOWrapper(stream, self.encoding, errors) as text:
                yield text
        except UnicodeDecodeError as error:
            cut = "end of data" in error.reason or "truncated" in error.reason
            problem = "is cut off" if cut else "is not UTF-8 text. Save it as UTF-8"
            raise refusal(self.path, problem) from None

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """A path to the file or to a temporary copy, for libraries that take only a path."""
        if not self.depth:
            yield self.path
            return
        with tempfile.TemporaryDirectory() as folder:
            with self.open() as stream, (Path(folder) / "file").open("wb") as copy:
                shutil.copyfileobj(stream, copy)
            yield Path(folder) / "file"

    @property
    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(_HEAD_BYTES)

    @cached_property
    def encoding(self) -> str:
        return json.detect_encoding(self.head)

    @property
    def start(self) -> str:
        return self.head.decode(self.encoding, "ignore")


def files_at(
    path: Path,
    stack: ExitStack,
    hidden: tuple[str, ...] = _HIDDEN,
    passed: Callable[[Path], object] = lambda path: None,
) -> list[InputFile]:
    """The files at a path, in natural order: messages2 comes before messages10.

    `passed` is told of each hidden file or folder.
    """
    if not path.is_dir():
        file = InputFile.at(path)
        return members_of(file, stack, hidden, passed) if is_archive(file) else [file]
    found = []

    def unlisted(error: OSError) -> None:
        found.append(InputFile.refused(Path(error.filename), str(error.strerror)))

    for folder, folders, names in os.walk(path, onerror=unlisted):
        links = [name for name in folders if Path(folder, name).is_symlink()]
        for name in (*folders, *names):
            if name.startswith(hidden):
                passed(Path(folder, name))
        folders[:] = [name for name in folders if not name.startswith(hidden)]
        found += [_listed(Path(folder, x)) for x in (*names, *links) if not x.startswith(hidden)]
    return sorted(found, key=_natural_order)


def _listed(path: Path) -> InputFile:
    try:
        if os.path.isdir(path):  # noqa: PTH112 - it does not raise
            return InputFile.refused(path, "is a link to a folder. Import that folder by itself")
        return InputFile.at(path)
    except InputError as error:
        return InputFile.refused(path, cause_of(error, path))


def is_archive(file: InputFile) -> bool:
    """Whether it is a ZIP, other than an office document or an e-book."""
    if not file.head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return False
    if file.depth:
        return file.path.suffix.lower() == ".zip"
    with file.open() as stream, _zip(file, stream) as archive:
        return not {"[Content_Types].xml", "mimetype"}.intersection(archive.namelist())


def members_of(
    file: InputFile,
    stack: ExitStack,
    hidden: tuple[str, ...] = _HIDDEN,
    passed: Callable[[Path], object] = lambda path: None,
) -> list[InputFile]:
    """An archive's files. They can be read until the stack is closed."""
    if file.depth >= ARCHIVE_DEPTH:
        raise refusal(file.path, f"is inside {ARCHIVE_DEPTH} other archives. Unpack them first")
    archive = stack.enter_context(_zip(file, stack.enter_context(file.on_disk())))
    members = [each for each in archive.infolist() if not each.is_dir()]
    size = sum(each.file_size for each in members)
    if len(members) > ARCHIVE_FILES:
        raise refusal(file.path, f"holds more than {ARCHIVE_FILES:,} files")
    if size > ARCHIVE_BYTES:
        raise refusal(file.path, f"unpacks to more than {ARCHIVE_BYTES // 10**9} GB")
    if size > max(_HARMLESS_BYTES // 10 ** (2 * file.depth), file.size * ARCHIVE_EXPANSION):
        raise refusal(file.path, f"unpacks to more than {ARCHIVE_EXPANSION} times its size")
    found = []
    for member in members:
        # Windows' own tools have written either slash.
        name = PureWindowsPath(_name(member))
        if name.anchor or ".." in name.parts:
            raise refusal(file.path, f"holds a path that leads out of it: {member.filename!r}")
        path, depth = file.path.joinpath(*name.parts), file.depth + 1
        if marks := [at for at, part in enumerate(name.parts, 1) if _is_hidden(part, hidden)]:
            passed(file.path.joinpath(*name.parts[: marks[0]]))
        elif member.flag_bits & 1:
            problem = "is encrypted. Unpack it with its password first"
            found.append(InputFile.refused(path, problem, depth))
        elif member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            problem = "is compressed in an unusual way. Unpack it first"
            found.append(InputFile.refused(path, problem, depth))
        else:
            time, opener = _modified(member) or file.modified, partial(archive.open, member)
            found.append(InputFile(path, member.file_size, time, opener, depth))
    return sorted(found, key=_natural_order)


def _is_hidden(name: str, hidden: tuple[str, ...]) -> bool:
    """Whether an archive's member is hidden. Another agent's home is packed under its own name."""
    return name.startswith(hidden) and name not in (".openclaw", ".hermes")


def _zip(file: InputFile, stream: Path | IO[bytes]) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(stream)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise refusal(file.path, "is cut off or damaged. Download it again") from None


def _name(member: zipfile.ZipInfo) -> str:
    """The member's name. macOS writes it in UTF-8 without saying so."""
    with suppress(UnicodeError):
        return member.filename.encode("cp437").decode()
    return member.filename


def _modified(member: zipfile.ZipInfo) -> datetime | None:
    """The member's time. Programs that record none write 1980, or a day that does not exist."""
    try:
        return datetime(*member.date_time, tzinfo=UTC) if member.date_time[0] > 1980 else None
    except ValueError:
        return None


def _natural_order(file: InputFile) -> list[str]:
    parts = file.path.with_suffix("").parts
    return [re.sub(r"[0-9]+", lambda number: number[0].zfill(20), part) for part in parts]
