"""Where things are kept."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from .errors import InputError, StorageError
from .limits import checked_file_name

StrPath = str | os.PathLike[str]

BACKUP_MANIFEST = "backup.json"
_MEMBERS, _ROSTER = "members", ".roster.json"


def user_path(path: StrPath) -> Path:
    """With `~` filled in. Unlike pathlib's way, it leaves an unknown `~name` as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@dataclass(frozen=True)
class _InHome:
    name: str

    def __get__(self, home: "Home | None", _: type) -> Path:
        return home.root / self.name if home else Path(self.name)


@dataclass(frozen=True)
class Home:
    """The folder that holds all of one agent's data."""

    root: Path
    parent: "Home | None" = None
    """For a forked agent, the home whose settings it inherits."""

    config = _InHome("config.toml")
    record = _InHome("record.db")
    checkpoints = _InHome("checkpoints.db")
    backups = _InHome("backups")
    channels = _InHome("channels")
    chroma = _InHome("chroma")
    personalities = _InHome("personalities")
    skills = _InHome("skills")
    attachments = _InHome("attachments")
    plugins = _InHome("plugins")
    workspace = _InHome("workspace")
    token = _InHome("web-token")
    roster = _InHome(f"{_MEMBERS}/{_ROSTER}")

    @classmethod
    def locate(cls, path: StrPath | None = None, agent: str | None = None) -> "Home":
        chosen = (
            path
            or os.environ.get("EVERTHREAD_HOME")
            or platformdirs.user_data_path("everthread", appauthor=False)
        )
        home = cls(user_path(chosen).absolute())
        if agent is None:
            return home
        fork = home.fork(agent)
        if not fork.root.is_dir():
            raise InputError(f"There is no agent named {agent!r}. See `everthread agents list`.")
        return fork

    @classmethod
    def at(cls, root: Path) -> "Home":
        """The agent whose folder this is, be it a forked one."""
        return cls(root, cls(root.parents[1]) if root.parent.name == "agents" else None)

    def fork(self, name: str) -> "Home":
        return Home(self.agents / checked_file_name(name, "forked agent"), self.parent or self)

    def of_member(self, name: str) -> "Home":
        return Home(self.members / checked_file_name(name, "member"))

    @property
    def member(self) -> str | None:
        """The member of a household whose agent this is. Where it lies says so, however opened."""
        root = self.root.parents[1] if self.root.parent.name == "agents" else self.root
        is_members = root.parent.name == _MEMBERS and (root.parent / _ROSTER).exists()
        return root.name if is_members else None

    @property
    def install(self) -> "Home":
        """The home of the owner's first agent."""
        if self.member:
            return Home(
                next(each for each in self.root.parents if (each / _ROSTER).exists()).parent
            )
        return self.parent or self

    @property
    def members(self) -> Path:
        return self.install.root / _MEMBERS

    def fork_names(self) -> list[str]:
        return sorted(path.name for path in self.agents.glob("[!.]*") if path.is_dir())

    def create(self) -> None:
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.workspace.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise StorageError(
                f"{self.root}: cannot be a home folder: {error.strerror}."
            ) from error

    @property
    def is_read_only(self) -> bool:
        """An automatic backup is too, so that looking into it does not spoil it."""
        if self.root.parent.name == "backups" and (self.root / BACKUP_MANIFEST).exists():
            return True
        paths = (self.root, self.record)
        return any(os.path.exists(path) and not os.access(path, os.W_OK) for path in paths)  # noqa: PTH110

    @property
    def uploads(self) -> Path:
        """Where the dashboard's uploads wait to be read. Any erasure empties it."""
        return (self.parent or self).root / "uploads"

    @property
    def agents(self) -> Path:
        return (self.parent or self).root / "agents"


def cache_folder() -> Path:
    """Prepared models live here, apart from the owner's data."""
    chosen = os.environ.get("EVERTHREAD_CACHE")
    return Path(chosen) if chosen else platformdirs.user_cache_path("everthread", appauthor=False)


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, readable by the owner alone."""
    path = path.resolve()  # A file linked from a dotfiles folder stays linked.
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", dir=path.parent, prefix=".", delete=False
    ) as draft:
        draft.write(text)
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(path)
