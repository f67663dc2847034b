"""What a back end is asked to build, and what it must be able to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ...config.errors import EverthreadError, SettingsError
from ...config.paths import Home, user_path
from ...config.sections import SandboxSettings

WORKSPACE = "/workspace"
HOME = "/home/agent"
RUNTIME = "/run/everthread"
SYSTEM_VOLUMES = ("/usr", "/etc", "/var", "/opt")
"""What a container can write besides its mounts."""


class SandboxError(EverthreadError):
    """The sandbox is missing, or could not do what was asked."""


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class SandboxSpec:
    """One sandbox: all that it sees, and its caps."""

    mounts: Sequence[Mount]
    network: bool
    memory_mb: int
    processes: int
    disk_mb: int
    as_root: bool = False
    """For installing system packages in a container."""

    @property
    def scratch_bytes(self) -> int:
        """The size of /tmp, and of /dev/shm, which are held in memory."""
        return self.memory_mb << 19


@dataclass(frozen=True)
class LaunchCommand:
    command: list[str]
    """It is followed by the arguments of the sandbox's `python3`."""
    kill: list[str] | None = None
    """What ends the sandbox, if killing `command` does not."""


class SandboxBackend(Protocol):
    name: str

    def problem(self) -> str | None:
        """Why it cannot be used here, if it cannot."""
        ...

    def launch(self, spec: SandboxSpec) -> LaunchCommand: ...

    def how_to_install(self, package: str) -> str: ...

    def reset(self) -> None:
        """Drop the system packages that were installed in it."""


def state_folder(home: Home) -> Path:
    return home.root / "sandbox"


def owner_mounts(home: Home, settings: SandboxSettings) -> list[Mount]:
    """The host folders that the owner has added."""
    given = [(user_path(each), False) for each in settings.read_only]
    given += [(user_path(each), True) for each in settings.writable]
    mounts: dict[str, Mount] = {}
    for path, writable in given:
        if not (path.is_absolute() and path.is_dir()):
            raise SettingsError(f"{path} cannot be mounted: it is not the full path of a folder.")
        refuse_if_private(home, path)
        # Code in the sandbox could put a link to any other folder in its place.
        for outer in (other.resolve() for other, is_writable in given if is_writable):
            if any(parent.resolve().is_relative_to(outer) for parent in path.parents):
                raise SettingsError(f"{path} cannot be mounted: it is inside {outer}, which is.")
        target = f"/mnt/{'rw' if writable else 'ro'}/{path.name}"
        if target in mounts:
            raise SettingsError(f"{path} cannot be mounted: another folder is already {target}.")
        mounts[target] = Mount(path.resolve(), target, writable)
    return list(mounts.values())


def private_paths(home: Home) -> list[Path]:
    first = home.install
    return [first.root.resolve(), first.config.resolve()]  # The settings may be linked elsewhere.


def refuse_if_private(home: Home, folder: Path) -> None:
    folder = folder.resolve()
    for private in private_paths(home):
        if private.is_relative_to(folder) or folder.is_relative_to(private):
            raise SettingsError(
                f"{folder} cannot be mounted: the sandbox would see the keys or memory in "
                f"{private}. Choose a folder apart from it."
            )
