"""Ends an update, and puts code, packages and data back unless it went well.

An update copies this file into the virtual environment, and the copy needs only the standard
library. So it works when the new release does not import, or the packages are half replaced.

It is reached in three ways: by the update as it ends; by a watcher, if the update is killed; and,
after a power cut, by the next `import everthread`, through a .pth file.
"""

import json
import os
import shutil
import stat
import subprocess
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

FOLDER = "everthread-update"
PART_OF_UPDATE = "UPDATING_EVERTHREAD"
"""The variable that lets an update's own processes import Everthread."""
GIT = ["git", "-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "core.fsmonitor=false"]
"""Without the daemons, which would inherit the update's lock."""

_PLAN, _SCRIPT, _WHOLE = "plan.json", "undoing.py", "whole"
_AS_GATE = "_everthread_update_gate"


@dataclass
class Saved:
    """A file or a folder, and its copy."""

    path: str
    copy: str
    skipped: list[str]
    linked: bool = False
    """Whether hard links do for a copy, since its files are replaced and never edited."""

    def save(self) -> None:
        for folder in (Path(self.copy).parent, Path(self.copy)):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._mirror(Path(self.path), Path(self.copy, "files"))
        Path(self.copy, _WHOLE).touch()

    def put_back(self) -> None:
        if not Path(self.copy, _WHOLE).exists():
            raise FileNotFoundError(f"the copy in {self.copy} is missing")
        self._mirror(Path(self.copy, "files"), Path(self.path))

    def _mirror(self, source: Path, target: Path) -> None:
        skipped = [Path(each) for each in self.skipped if Path(each).is_relative_to(self.path)]
        mirror(
            source, target, {target / each.relative_to(self.path) for each in skipped}, self.linked
        )


@dataclass
class Checkout:
    """A git clone, with its branch's commit before and after the update."""

    root: str
    branch: str
    old: str
    new: str

    def put_back(self, **options: Any) -> None:
        def git(*words: str, check: bool = True) -> str:
            command = [*GIT, "-C", self.root, *words]
            return subprocess.run(
                command, check=check, stdout=subprocess.PIPE, encoding="utf-8", **options
            ).stdout.strip()

        for name in ("index", "HEAD", "ORIG_HEAD", f"refs/heads/{self.branch}"):  # A killed git's.
            Path(self.root, git("rev-parse", "--git-path", f"{name}.lock")).unlink(missing_ok=True)
        anyone = ("-c", "user.name=Everthread", "-c", "user.email=update@localhost")
        if edits := git(*anyone, "stash", "create", check=False):
            git(*anyone, "stash", "store", "--message", "Found when an update was undone", edits)
        git("read-tree", self.new)  # So that the new release's files go, even if half written.
        git("checkout", "--quiet", "--force", "-B", self.branch, self.old)


@dataclass
class UpdatePlan:
    """All that it takes to end an update. It is saved before each step that it tells of."""

    folder: Path
    gate: str
    """The .pth file."""
    scratch: list[str] = field(default_factory=list)
    """The folders that hold the copies."""
    start_service: list[list[str]] = field(default_factory=list)
    must_undo: bool = False
    saved: list[Saved] = field(default_factory=list)
    checkout: Checkout | None = None
    last_step: list[str] = field(default_factory=list)
    """A command that does all or nothing, and is final. If it succeeds, the update stays."""

    @classmethod
    def read(cls, folder: Path) -> "UpdatePlan | None":
        try:
            found = json.loads((folder / _PLAN).read_bytes())
        except FileNotFoundError:
            return None
        found["saved"] = [Saved(**each) for each in found["saved"]]
        found["checkout"] = found["checkout"] and Checkout(**found["checkout"])
        return cls(**found | {"folder": folder})

    def save(self) -> None:
        _write(self.folder / _PLAN, json.dumps(asdict(self), default=str).encode())

    def begin(self) -> None:
        """From here on, nothing else imports Everthread, and the update is ended come what may."""
        script = self.folder / _SCRIPT
        _write(script, Path(__file__).read_bytes())
        self.save()
        line = (
            "import sys, importlib.util as u; "
            f"s = u.spec_from_file_location({_AS_GATE!r}, {str(script)!a}); "
            "sys.modules[s.name] = m = u.module_from_spec(s); s.loader.exec_module(m)\n"
        )
        _write(Path(self.gate), line.encode())
        nowhere = subprocess.DEVNULL
        subprocess.Popen(
            [sys.executable, "-I", "-S", script],
            stdin=nowhere,
            stdout=nowhere,
            stderr=nowhere,
            start_new_session=True,
            creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
        )

    def end(self, lock: BinaryIO) -> bool:
        """Keep the update or undo it, and say whether it was undone. It may be run again."""
        options = as_part_of_update(lock)
        if self.must_undo and self.last_step:
            self.must_undo = bool(subprocess.run(self.last_step, **options).returncode)
            self.last_step = []
            self.save()
        if is_undone := self.must_undo:
            for each in self.saved:
                each.put_back()
            if self.checkout:
                self.checkout.put_back(**options)
            flush_to_disk()
            self.must_undo = False
            self.save()
        for each in self.scratch:
            with suppress(OSError):
                remove(Path(each))
        Path(self.gate).unlink(missing_ok=True)
        for command in self.start_service:
            subprocess.run(command, stdout=subprocess.DEVNULL)
        (self.folder / _PLAN).unlink()
        return is_undone


def take_lock(folder: Path) -> BinaryIO | None:
    """The lock that one update holds, until it is closed. None if another has it."""
    lock = (folder / "lock").open("ab")
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        lock.close()
        return None
    return lock


def as_part_of_update(lock: BinaryIO) -> dict[str, Any]:
    """Options for `subprocess`. A child keeps the lock, so nothing is undone while it writes."""
    kept = () if sys.platform == "win32" else (lock.fileno(),)
    return {"env": {**os.environ, PART_OF_UPDATE: "1"}, "pass_fds": kept}


def mirror(source: Path, target: Path, skipped: Collection[Path], linked: bool) -> None:
    """Make the target as the source is, apart from the skipped paths in it."""
    if target in skipped:
        return
    wanted, found = _about(source), _about(target)
    if wanted and found and wanted[0] == found[0] == stat.S_IFDIR:
        found = None
    elif wanted == found:
        return
    if found:
        remove(target)
    if not wanted:
        return
    if wanted[0] == stat.S_IFDIR:
        target.mkdir(stat.S_IMODE(source.stat().st_mode) | 0o700, exist_ok=True)
        for name in {each.name for folder in (source, target) for each in folder.iterdir()}:
            mirror(source / name, target / name, skipped, linked)
        return
    if linked and wanted[0] == stat.S_IFREG:
        with suppress(OSError):  # Some file systems have no hard links.
            target.hardlink_to(source)
            return
    shutil.copy2(source, target, follow_symlinks=False)


def remove(path: Path) -> None:
    """Delete a file or a folder, even a read-only one."""
    if path.is_dir() and not path.is_symlink():
        path.chmod(0o700)
        for each in path.iterdir():
            remove(each)
        path.rmdir()
        return
    try:
        path.unlink(missing_ok=True)
    except PermissionError:  # Windows protects the file, and not its folder.
        path.chmod(0o600)
        path.unlink()


def flush_to_disk() -> None:
    if sys.platform != "win32":
        os.sync()


def _about(path: Path) -> tuple[object, ...] | None:
    """A path's kind, and what changes with its content. Sockets and pipes count as missing."""
    try:
        about = path.lstat()
    except FileNotFoundError:
        return None
    match kind := stat.S_IFMT(about.st_mode):
        case stat.S_IFDIR:
            return (kind,)
        case stat.S_IFLNK:
            return kind, path.readlink()
        case stat.S_IFREG:
            return kind, about.st_size, about.st_mtime_ns
    return None


def _write(path: Path, data: bytes) -> None:
    draft = path.with_suffix(".draft")
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


class _Gate:
    """An import hook that keeps Everthread from starting while an update is unfinished."""

    def find_spec(self, name: str, *_: object) -> None:
        folder = Path(__file__).parent
        if name != "everthread" or not (folder / _PLAN).exists():
            return
        if not (lock := take_lock(folder)):
            sys.exit("Everthread is being updated. Try again when that has ended.")
        with lock:
            try:
                is_undone = _end_what_is_left(folder, lock)
            except (OSError, subprocess.SubprocessError) as error:
                sys.exit(
                    f"An update was cut off, and could not be undone: {error}. Mend that and try "
                    f"again. To go on with things as they are, delete {folder / _PLAN}."
                )
        # This process may have loaded parts of the other release.
        sys.exit(
            f"An update was cut off, and is now {'undone' if is_undone else 'ended'}. Try again."
        )


def _end_what_is_left(folder: Path, lock: BinaryIO) -> bool:
    plan = UpdatePlan.read(folder)
    return bool(plan and plan.end(lock))


def _watch(folder: Path) -> None:
    while (folder / _PLAN).exists():
        if lock := take_lock(folder):
            with lock:
                _end_what_is_left(folder, lock)
        time.sleep(0.2)


if __name__ == "__main__":
    _watch(Path(__file__).parent)
elif __name__ == _AS_GATE and PART_OF_UPDATE not in os.environ:
    sys.meta_path.insert(0, _Gate())
