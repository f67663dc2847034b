"""The workspace's files, for the host. No path or link leads out, even one made meanwhile."""

import errno
import io
import math
import os
import re
import secrets
import shutil
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import regex

from ...config.errors import InputError
from .attachments import FOLDER
from .backend import WORKSPACE

TEXT_BYTES = 5_000_000
DEEPEST = 40
SEARCH_SECONDS = 10
PATTERN_CHARS = 1_000

_REPEATS = 10_000
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_GLOB_TOKEN = re.compile(r"\*\*/?|\[\w[\w-]*\]|\{[^{}]*\}|.")
_UNLISTED = {".git", ".venv", "node_modules", "__pycache__"}
# Windows cannot open a file relative to a folder, so there the resolved path is the only check.
_BY_DESCRIPTOR = os.open in os.supports_dir_fd
_PLAINLY = sum(getattr(os, flag, 0) for flag in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))


@dataclass(frozen=True)
class WorkspaceEntry:
    path: str
    size: int
    changed: int


@dataclass(frozen=True)
class _Folder:
    path: Path
    descriptor: int | None

    def at(self, name: str) -> str:
        return str(self.path / name) if self.descriptor is None else name


class Workspace:
    def __init__(self, root: Path, attached: Path | None = None) -> None:
        """`attached` is the folder that the sandbox sees in it, read-only, as attachments/."""
        self._root, self._attached = root, attached

    def relative(self, path: str) -> str:
        """Where the path really leads, from the workspace."""
        with _explained(path):
            return "/".join(self._parts(path))

    def exists(self, path: str) -> bool:
        root, parts = self._mounted(self.relative(path).split("/"))
        return os.path.lexists(root.joinpath(*parts))

    def open(self, path: str) -> BinaryIO:
        with self._parent(path) as (folder, name):
            opened = os.open(folder.at(name), os.O_RDONLY | _PLAINLY, dir_fd=folder.descriptor)
        if not stat.S_ISREG(os.fstat(opened).st_mode):
            os.close(opened)
            raise InputError(f"{path} is not a file.")
        return os.fdopen(opened, "rb")

    def read_bytes(self, path: str, limit: int) -> bytes:
        with self.open(path) as file:
            if (size := os.fstat(file.fileno()).st_size) > limit:
                raise InputError(f"{path} is larger than {limit:,} bytes.")
            return file.read(size)

    def read(self, path: str, limit: int = TEXT_BYTES) -> str:
        data = self.read_bytes(path, limit)
        with suppress(UnicodeDecodeError):
            if b"\0" not in data:
                return data.decode("utf-8")
        raise InputError(f"{path} is not UTF-8 text.")

    def write(self, path: str, text: str) -> None:
        """Replace or make a file in one step, with its folders."""
        if len(data := text.encode("utf-8", "replace")) > TEXT_BYTES:
            raise InputError(f"A text file may have {TEXT_BYTES:,} bytes. Nothing was written.")
        self.put(path, io.BytesIO(data))

    def put(self, path: str, content: BinaryIO) -> None:
        """Like `write`, for a file of any kind and size."""
        self._refuse_if_attached(path)
        with self._parent(path, create=True) as (folder, name):
            _replace(folder, name, content)

    def delete(self, path: str) -> None:
        self._refuse_if_attached(path)
        with self._parent(path) as (folder, name):
            os.unlink(folder.at(name), dir_fd=folder.descriptor)

    def files(self, under: str = "", depth: int = DEEPEST) -> Iterator[WorkspaceEntry]:
        """The files below a folder, in order. Links, git's files and libraries are left out."""
        with _explained(under):
            parts = self._parts(under)
        return self._walk(parts, depth)

    def _walk(self, parts: Sequence[str], depth: int) -> Iterator[WorkspaceEntry]:
        try:
            with self._folder(parts) as folder:
                where = folder.path if folder.descriptor is None else folder.descriptor
                found = []
                for each in list(os.scandir(where)):
                    with suppress(FileNotFoundError):
                        found.append((each.name, each.stat(follow_symlinks=False)))
        except OSError:
            return  # It is not a folder, or no longer one.
        if not parts and self._attached and self._attached.is_dir():
            found = [*{**dict(found), FOLDER: self._attached.stat()}.items()]
        for name, about in sorted(found):
            if not name.isprintable() or (self._is_attached(parts) and name.startswith(".")):
                continue
            if stat.S_ISREG(about.st_mode):
                yield WorkspaceEntry("/".join([*parts, name]), about.st_size, about.st_ctime_ns)
            elif stat.S_ISDIR(about.st_mode) and depth > 1 and name not in _UNLISTED:
                yield from self._walk([*parts, name], depth - 1)

    def _is_attached(self, parts: Sequence[str]) -> bool:
        return bool(self._attached and parts and parts[0] == FOLDER)

    def _mounted(self, parts: Sequence[str]) -> tuple[Path, Sequence[str]]:
        """The folder on this machine that a path is in, and the rest of the path."""
        if self._attached and self._attached.is_dir() and self._is_attached(parts):
            return self._attached.resolve(), parts[1:]
        return self._root.resolve(), parts

    def _refuse_if_attached(self, path: str) -> None:
        if self._is_attached(self.relative(path).split("/")):
            raise InputError(f"{FOLDER}/ is read-only. A file goes when its message is forgotten.")

    def _parts(self, path: str) -> tuple[str, ...]:
        root = self._root.resolve()
        inside = f"{path}/".removeprefix(f"{WORKSPACE}/").lstrip("/")
        is_rooted = path.startswith("/") and not f"{path}/".startswith(f"{WORKSPACE}/")
        # Windows would contact the server that a path like \\host\share names, to resolve it.
        if is_rooted or Path(inside).anchor:
            raise _outside(path)
        if not (real := Path(os.path.realpath(root / inside))).is_relative_to(root):
            raise _outside(path)
        return real.relative_to(root).parts

    @contextmanager
    def _parent(self, path: str, create: bool = False) -> Iterator[tuple[_Folder, str]]:
        """The open folder that holds the path, and its name there."""
        with _explained(path):
            *folders, name = self._parts(path) or ["."]
            with self._folder(folders, create) as folder:
                yield folder, name

    @contextmanager
    def _folder(self, parts: Sequence[str], create: bool = False) -> Iterator[_Folder]:
        """Opens one step at a time and follows no link, so that none can be swapped in."""
        root, parts = self._mounted(parts)
        folder = _Folder(root, None)
        with ExitStack() as opened:
            for name in [".", *parts]:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(folder.at(name), dir_fd=folder.descriptor)
                descriptor = None
                if _BY_DESCRIPTOR:
                    flags = os.O_RDONLY | os.O_DIRECTORY | _PLAINLY
                    descriptor = os.open(folder.at(name), flags, dir_fd=folder.descriptor)
                    opened.callback(os.close, descriptor)
                folder = _Folder(folder.path / name, descriptor)
            yield folder


def copy_folder(source: Path, target: Path) -> None:
    """Copy a folder that sandboxed code writes: links stay links, pipes and sockets are left."""

    def copy_if_regular(path: str, copy: str) -> None:
        if stat.S_ISREG(os.lstat(path).st_mode):
            shutil.copy2(path, copy, follow_symlinks=False)

    shutil.copytree(
        source, target, symlinks=True, copy_function=copy_if_regular, dirs_exist_ok=True
    )


def _replace(folder: _Folder, name: str, content: BinaryIO) -> None:
    here, mode = folder.descriptor, 0o644
    with suppress(FileNotFoundError):
        mode = os.stat(folder.at(name), dir_fd=here, follow_symlinks=False).st_mode & 0o777
    draft = folder.at(f".{secrets.token_hex(8)}")
    opened = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _PLAINLY, mode, dir_fd=here)
    try:
        with os.fdopen(opened, "wb") as file:
            shutil.copyfileobj(content, file)
        os.replace(draft, folder.at(name), src_dir_fd=here, dst_dir_fd=here)
    except OSError:
        os.unlink(draft, dir_fd=here)
        raise


def _outside(path: str) -> InputError:
    return InputError(f"{path} leads out of {WORKSPACE}.")


@contextmanager
def _explained(path: str) -> Iterator[None]:
    """Rewords the system's errors, which would name the host's folders."""
    try:
        yield
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise _outside(path) from None
        raise InputError(f"{path}: {error.strerror}.") from None
    except ValueError:
        raise InputError(f"{path!r} cannot name a file.") from None


class WorkspaceSearch:
    """Finds files and lines. It runs on the host, so no pattern may take long."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._end = workspace, time.monotonic() + SEARCH_SECONDS

    def files(self, glob: str) -> Iterator[WorkspaceEntry]:
        glob = glob.removeprefix("/workspace/").removeprefix("./")
        # As in .gitignore, a pattern with no folder in it matches in any folder.
        tokens = _GLOB_TOKEN.findall(glob if "/" in glob else f"**/{glob}")
        wanted = _compiled("".join(map(_as_regex, tokens)))
        with _in_time():
            for entry in self._workspace.files():
                if wanted.fullmatch(entry.path, timeout=self._left()):
                    yield entry

    def lines(self, pattern: str, glob: str) -> Iterator[tuple[str, int, str]]:
        wanted = _compiled(pattern)
        with _in_time():
            for path, text in self.texts(glob):
                for number, line in enumerate(text.splitlines(), 1):
                    if wanted.search(line, timeout=self._left(), concurrent=True):
                        yield path, number, line

    def texts(self, glob: str = "**") -> Iterator[tuple[str, str]]:
        for entry in self.files(glob):
            with suppress(InputError):  # It is not text.
                yield entry.path, self._workspace.read(entry.path)

    def _left(self) -> float:
        if (seconds := self._end - time.monotonic()) <= 0:
            raise TimeoutError
        return seconds


@contextmanager
def _in_time() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise InputError("The search took too long. Narrow it.") from None


def _compiled(pattern: str) -> "regex.Pattern[str]":
    if len(pattern) > PATTERN_CHARS:
        raise InputError(f"A pattern may have {PATTERN_CHARS:,} characters.")
    # The engine unrolls counted repeats in memory, and verbose mode could disguise one.
    counts = re.findall(r"\{(\d+)", re.sub(r"\s", "", pattern))
    is_verbose = re.search(r"\(\?[\w-]*x", pattern)
    if is_verbose or math.prod(max(int(count), 1) for count in counts) > _REPEATS:
        raise InputError("The pattern is too complex. Leave out (?x) and large counts.")
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise InputError(f"The pattern is not valid: {error}.") from None


def _as_regex(token: str) -> str:
    if token[0] == "{" and len(token) > 1:
        return f"(?:{'|'.join(map(re.escape, token[1:-1].split(',')))})"
    if token[0] == "[" and len(token) > 1:
        return token
    return _WILDCARDS.get(token) or re.escape(token)
