"""The changes proposed in one home. No working agent is needed, so a bad one can be reverted."""

import io
import json
import re
import tarfile
import tokenize
import tomllib
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, ValidationError

from ...config.errors import InputError, one_line
from ...config.loading import flatten, read_file
from ...config.members import require_owner
from ...config.paths import Home, write_private
from ...tools.sandbox.tools import diff_of

MANIFEST = "change.toml"
FOLDER = "plugins"

_MODULE = re.compile(r"plugins/([a-z][a-z0-9_]{0,60}\.(?:py|md))")


class PluginVersion(BaseModel):
    """Some of the plugins' files and of the settings. None stands for one that is absent."""

    files: dict[str, str | None]
    settings: dict[str, str | None]


class Change(BaseModel):
    """A branch's plug-in files and settings, before and after, and how its trial went."""

    id: int = 0
    branch: str
    before: PluginVersion
    after: PluginVersion
    passed: bool = False
    report: str = ""
    status: Literal["proposed", "installed", "rejected", "reverted"] = "proposed"

    @property
    def diff(self) -> str:
        """The diff of what would be installed. Git's own answer is the agent's to fake."""
        diffs = [diff_of("config.toml", _as_toml(self.before), _as_toml(self.after))]
        diffs += [
            diff_of(f"{FOLDER}/{name}", self.before.files[name] or "", text or "")
            for name, text in self.after.files.items()
        ]
        return "".join(diffs)


class _Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    topology: str | None = None
    nodes: dict[str, str] = {}


def version_in(archive: bytes) -> PluginVersion:
    """Read a proposed version from a branch's archive. From then on the branch has no say."""
    texts = {}
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
            for member in (each for each in tar if not each.isdir()):
                is_wanted = member.name == MANIFEST or _MODULE.fullmatch(member.name)
                if not (is_wanted and member.isreg() and member.size <= len(archive)):
                    raise InputError(
                        f"{FOLDER}/ may hold only files like my_nodes.py or prompt.md."
                    )
                content = tar.extractfile(member)
                texts[member.name] = _legible(member.name, content.read() if content else b"")
        manifest = _Manifest.model_validate(tomllib.loads(texts.pop(MANIFEST, "")))
    except tarfile.TarError:
        raise InputError("The branch could not be read.") from None
    except (tomllib.TOMLDecodeError, ValidationError) as error:
        raise InputError(f"{MANIFEST} takes `topology` and [nodes]: {one_line(error)}") from None
    if not all(name.isidentifier() and name.isascii() for name in manifest.nodes):
        raise InputError("A node's name has only letters, digits and _.")
    settings: dict[str, str | None] = {f"nodes.{k}": path for k, path in manifest.nodes.items()}
    if manifest.topology:
        settings["topology"] = manifest.topology
    files = {name.removeprefix(f"{FOLDER}/"): text for name, text in texts.items()}
    return PluginVersion(files=files, settings=settings)


def _legible(name: str, data: bytes) -> str:
    """The text, if Python will read it just as the owner does in the diff."""
    try:
        text = data.decode("utf-8-sig").replace("\r\n", "\n")
        encoding, _ = tokenize.detect_encoding(io.BytesIO(text.encode()).readline)
    except (UnicodeDecodeError, SyntaxError):
        encoding = text = ""
    if encoding != "utf-8":
        raise InputError(f"{name} must be UTF-8 text.")
    for character in set(text) - {"\n", "\t"}:
        if unicodedata.category(character) in ("Cc", "Cf", "Zl", "Zp"):
            raise InputError(f"{name} holds the unseen character U+{ord(character):04X}.")
    return text


def _as_toml(version: PluginVersion) -> str:
    given = ((key, value) for key, value in version.settings.items() if value is not None)
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in given)


class ChangeStore:
    def __init__(self, home: Home) -> None:
        self._home, self.folder = home, home.root / "changes"
        self.plugins = (home.parent or home).plugins

    def all(self) -> list[Change]:
        found = (Change.model_validate_json(p.read_bytes()) for p in self.folder.glob("*.json"))
        return sorted(found, key=lambda change: change.id)

    def get(self, change_id: int) -> Change:
        for change in self.all():
            if change.id == change_id:
                return change
        raise InputError(f"There is no change {change_id}. See `everthread changes`.")

    def current(self, like: PluginVersion) -> PluginVersion:
        """The same files and settings, as they are now."""
        settings = dict(flatten(read_file(self._home.config)))
        paths = {name: self.plugins / name for name in like.files}
        return PluginVersion(
            files={
                name: path.read_bytes().decode() if path.exists() else None
                for name, path in paths.items()
            },
            settings={key: settings.get(key) for key in like.settings},
        )

    def add(self, change: Change) -> Change:
        """Store a change, in the place of any that waits from the same branch."""
        with self._alone():
            earlier = self.all()
            for other in earlier:
                if (other.branch, other.status) == (change.branch, "proposed"):
                    self._save(other, status="rejected")
            return self._save(change, id=earlier[-1].id + 1 if earlier else 1)

    def approve(self, change_id: int) -> Change:
        """Install it. It runs from the agent's next start, outside the sandbox."""
        require_owner(self._home, "install code")
        with self._alone():
            change = self._waiting(change_id)
            if not change.passed:
                raise InputError(f"Change {change_id} failed its tests, so it is not installed.")
            if self.current(change.before) != change.before:
                raise InputError(
                    f"What change {change_id} replaces has changed since its diff was made. "
                    "Ask the agent to propose it again."
                )
            change = self._save(change, status="installed")  # First, so half of it can be reverted.
            self._put(change.after)
            return change

    def reject(self, change_id: int) -> Change:
        with self._alone():
            return self._save(self._waiting(change_id), status="rejected")

    def revert(self, expected: int | None = None) -> Change:
        """Take back the newest change that is installed, unless it is not the one expected."""
        require_owner(self._home, "change installed code")
        with self._alone():
            if not (installed := [each for each in self.all() if each.status == "installed"]):
                raise InputError("No change is installed.")
            if (change := installed[-1]).id != (expected or change.id):
                raise InputError(f"The newest change that is installed is {change.id}.")
            for name, text in self.current(change.after).files.items():
                if text not in (None, change.after.files[name], change.before.files[name]):
                    (self.plugins / name).replace(self.plugins / f"{name}.edited-{change.id}")
            self._put(change.before)
            return self._save(change, status="reverted")

    def _waiting(self, change_id: int) -> Change:
        if (change := self.get(change_id)).status != "proposed":
            raise InputError(f"Change {change_id} is already {change.status}.")
        return change

    def _put(self, version: PluginVersion) -> None:
        from ...config.editing import update_settings

        self.plugins.mkdir(exist_ok=True)
        for name, text in version.files.items():
            # Python trusts its cache if size and second match, as after a quick revert they may.
            for cached in self.plugins.glob(f"__pycache__/{name.removesuffix('.py')}.*"):
                cached.unlink()
            if text is None:
                (self.plugins / name).unlink(missing_ok=True)
            else:
                write_private(self.plugins / name, text)
        update_settings(self._home, version.settings)

    def _save(self, change: Change, **fields: object) -> Change:
        change = change.model_copy(update=fields)
        write_private(self.folder / f"{change.id}.json", change.model_dump_json(indent=2))
        return change

    @contextmanager
    def _alone(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / "changes.lock"):
            yield
