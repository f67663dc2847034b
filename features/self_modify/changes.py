"""The changes of one home. Nothing here needs a working agent, so a bad one can be reverted."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock

from ...config.errors import InputError
from ...config.loading import flatten, read_file
from ...config.paths import Home, write_private
from .change import Change, Version


class Changes:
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

    def current(self, like: Version) -> Version:
        """The same files and settings, as they are now."""
        settings = dict(flatten(read_file(self._home.config)))
        paths = {name: self.plugins / name for name in like.files}
        return Version(
            files={
                name: path.read_bytes().decode() if path.exists() else None
                for name, path in paths.items()
            },
            settings={key: settings.get(key) for key in like.settings},
        )

    def add(self, change: Change) -> Change:
        """It takes the place of any that waits from the same branch."""
        with self._alone():
            earlier = self.all()
            for other in earlier:
                if (other.branch, other.status) == (change.branch, "proposed"):
                    self._save(other, status="rejected")
            return self._save(change, id=earlier[-1].id + 1 if earlier else 1)

    def approve(self, change_id: int) -> Change:
        """Install it. It runs from the agent's next start, outside the sandbox."""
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

    def _put(self, version: Version) -> None:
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
