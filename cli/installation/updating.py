"""An update's steps: stop the service, back up, install, migrate and check.

This process only directs. What touches the data runs in another, of the release that is installed
at that moment, so this one loads no compiled package that the installer has to replace.
"""

import json
import os
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from ...config.errors import EverthreadError, InputError
from ...config.paths import Home, cache_folder
from .managers import this_systems_manager
from .programs import EVERTHREAD, run
from .service import Service, owners_variables
from .sources import Release, next_release
from .undoing import (
    FOLDER,
    Saved,
    UpdatePlan,
    as_part_of_update,
    flush_to_disk,
    remove,
    take_lock,
)

_NOT_MIGRATED = ("backups", "workspace", "uploads", "open.lock")


def update(home: Home, say: Callable[[str], None]) -> Release | None:
    """Install the next release, if there is one. After any failure, all is as it was."""
    if sys.prefix == sys.base_prefix:
        raise InputError(
            "This Everthread is not in a virtual environment, so an update could not be undone. "
            "Run `everthread backup`, and install the new release as you did this."
        )
    if sys.platform == "win32" and Path(sys.argv[0]).stem == "everthread":
        raise InputError(
            "Windows cannot replace a program while it runs. "
            f'Run: "{sys.executable}" -m everthread.cli update'
        )
    folder = Path(sys.prefix).resolve() / FOLDER
    folder.mkdir(exist_ok=True)
    if not (lock := take_lock(folder)):
        raise InputError("Another update is under way.")
    with lock:
        if release := next_release():
            _Update(release, folder, lock, say).carry_out(home.install)
        return release


class _Update:
    def __init__(
        self, release: Release, folder: Path, lock: BinaryIO, say: Callable[[str], None]
    ) -> None:
        self._release, self._lock, self._say = release, lock, say
        gate = Path(sysconfig.get_path("purelib")).resolve() / f"{FOLDER}.pth"
        self._plan = UpdatePlan(folder, str(gate), checkout=release.checkout)

    def carry_out(self, home: Home) -> None:
        plan, manager, service = self._plan, this_systems_manager(), Service.saved()
        roots = [home.root.resolve()]
        if manager.is_installed() and (not service or service.is_this_installation):
            plan.start_service = manager.start if manager.is_on() else []
            os.environ.update(owners_variables() | dict(os.environ))
            served = Home.locate(service.home if service else None).root.resolve()
            roots = list(dict.fromkeys([*roots, served]))
        for root in roots:
            Home(root).create()
        plan.scratch = [str(each) for each in (self._packages, *map(_scratch_of, roots))]
        plan.begin()
        try:
            if plan.start_service:
                self._say("Stopping the service.")
                manager.turn_off()
            self._change(roots)
        except BaseException as error:
            if plan.must_undo:
                self._say(f"{error}\nGoing back.".lstrip())
            if self._end() and isinstance(error, Exception):
                raise _undone() from error
            raise
        if self._end():
            raise _undone()

    def _change(self, roots: list[Path]) -> None:
        plan = self._plan
        self._say("Backing up.")
        for each in plan.scratch:
            remove(Path(each))
        before = {root: self._back_up(root) for root in roots}
        if sum(found["on_server"] for found in before.values()) > 1:
            raise InputError(
                "Two homes on PostgreSQL cannot be updated as one. Give the service's."
            )
        skipped = [str(plan.folder), plan.gate]
        plan.saved.append(Saved(str(plan.folder.parent), str(self._packages), skipped, linked=True))
        for each in plan.saved:
            each.save()
        flush_to_disk()
        plan.must_undo = True
        plan.save()

        self._say(f"Installing {self._release.title}.")
        if self._release.leftovers:
            remove(self._release.leftovers)
        for command in self._release.steps:
            run(command, "The installation", **as_part_of_update(self._lock))

        self._say("Migrating and checking.")
        for root, found in before.items():
            self._check(root, found)
        flush_to_disk()
        server = next((root for root, found in before.items() if found["on_server"]), None)
        plan.last_step = _step(server, "migrate") if server else []
        plan.must_undo = bool(server)
        plan.save()

    def _back_up(self, root: Path) -> dict[str, Any]:
        """Have the ordinary backups made, and note which files to copy as they are."""
        found = self._ask(_step(root, "prepare", str(_stand_in(root))), "The backup")
        homes = [Path(each) for each in found["homes"]]
        skipped = [Path(sys.prefix), cache_folder()]
        skipped += (each / name for each in homes for name in _NOT_MIGRATED)
        linked = [each for home in homes for each in (home, *home.iterdir()) if each.is_symlink()]
        elsewhere = [each.resolve() for each in linked if each not in skipped]
        logs = [Path(f"{each}{end}") for each in elsewhere for end in ("-wal", "-shm")]
        left_out = [str(each.parent.resolve() / each.name) for each in skipped]
        for number, path in enumerate([root, *elsewhere, *logs]):
            self._plan.saved.append(
                Saved(str(path), str(_scratch_of(root) / str(number)), left_out)
            )
        return found

    def _check(self, root: Path, before: dict[str, Any]) -> None:
        """Open each agent with the new release. Only a fault that is new counts."""
        faults, homes = {}, before["homes"]
        if before["on_server"]:
            # A server's migration cannot be undone, so it is first tried on a copy.
            command = _step(_stand_in(root), "check", str(_stand_in(root)))
            faults[str(root)] = self._ask(command, "The check", bare=True)[str(_stand_in(root))]
            homes = homes[1:]
        if homes:
            faults |= self._ask(_step(root, "check", *homes), "The check")
        new = [
            f"  {home}: {name}: {detail}"
            for home, found in faults.items()
            for name, detail in found.items()
            if name not in before["faults"].get(home, ())
        ]
        if new:
            raise EverthreadError("\n".join(["The check found new faults:", *new]))

    def _ask(self, command: list[str], what: str, *, bare: bool = False) -> dict[str, Any]:
        """A step's answer. A `bare` one has none of the owner's settings, so reaches no server."""
        options = as_part_of_update(self._lock)
        if bare:
            for name in [*options["env"]]:
                if name.startswith("EVERTHREAD_") and name != "EVERTHREAD_CACHE":
                    del options["env"][name]
        return json.loads(run(command, what, **options).splitlines()[-1])

    def _end(self) -> bool:
        try:
            is_undone = self._plan.end(self._lock)
        except (OSError, subprocess.SubprocessError) as error:
            raise EverthreadError(
                f"The update could not be ended: {error}. Mend that, and run any command."
            ) from error
        if self._plan.start_service:
            is_on = this_systems_manager().is_on()
            self._say("The service is started." if is_on else "The service did not start again.")
        return is_undone

    @property
    def _packages(self) -> Path:
        return self._plan.folder / "packages"


def _step(root: Path, *words: str) -> list[str]:
    return [*EVERTHREAD, "--home", str(root), "update-step", *words]


def _scratch_of(root: Path) -> Path:
    return Home(root).backups / ".before-update"


def _stand_in(root: Path) -> Path:
    return _scratch_of(root) / "stand-in"


def _undone() -> EverthreadError:
    return EverthreadError(
        "The update failed, and is undone: code, packages and data are as before."
    )
