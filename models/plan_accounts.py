"""The owner's accounts with Claude Code or Codex: which is in use, and which are resting.

An account is the folder that its program signed in to, and nothing in that folder is read here.
A quota is shared by every home on the machine, so its state is kept with the cache.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from filelock import FileLock

from ..config.errors import InputError
from ..config.models import Endpoint
from ..config.paths import Home, cache_folder, user_path, write_private


@dataclass(frozen=True)
class PlanAccount:
    """One sign-in. Times are in seconds since the epoch."""

    name: str
    folder: Path
    chosen_at: float = 0
    rests_until: float = 0

    @property
    def is_resting(self) -> bool:
        return self.rests_until > time.time()

    @property
    def state(self) -> str:
        if not self.is_resting:
            return "ready"
        return f"spent until {datetime.fromtimestamp(self.rests_until).astimezone():%a %H:%M %Z}"


class PlanAccounts:
    """The accounts that an endpoint lists. Each call reads the state anew, for other processes."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._folders = {
            name: user_path(each).absolute() for name, each in endpoint.accounts.items()
        }
        self._file = cache_folder() / "accounts.json"

    @classmethod
    def managed_in(cls, home: Home, endpoint: Endpoint) -> "PlanAccounts":
        """Those that a home's person may see and switch: none, for a household's member."""
        return cls(Endpoint() if home.member else endpoint)

    def all(self) -> list[PlanAccount]:
        """The one in use, then the others in the order in which they would take over."""
        state = self._read()
        listed = [
            PlanAccount(name, folder, **state.get(str(folder), {}))
            for name, folder in self._folders.items()
        ]
        first = max(range(len(listed)), key=lambda at: listed[at].chosen_at, default=0)
        return listed[first:] + listed[:first]

    def use(self, name: str) -> None:
        """Put an account in use, and end its rest."""
        if name not in self._folders:
            listed = ", ".join(self._folders) or "none"
            raise InputError(f"There is no account named {name!r}. model.accounts lists {listed}.")
        with self._editing(name) as times:
            times.update(chosen_at=time.time(), rests_until=0)

    def rest(self, name: str, until: float) -> None:
        with self._editing(name) as times:
            times.update(rests_until=until)

    @contextmanager
    def _editing(self, name: str) -> Iterator[dict[str, float]]:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._file.with_suffix(".lock")):
            state = self._read()
            yield state.setdefault(str(self._folders[name]), {})
            write_private(self._file, json.dumps(state))

    def _read(self) -> dict[str, dict[str, float]]:
        try:
            return json.loads(self._file.read_text(encoding="utf-8"))
        except (FileNotFoundError, ValueError):
            return {}
