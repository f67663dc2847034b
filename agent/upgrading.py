"""What an update does with the data: it backs every agent up, migrates it and checks it."""

from contextlib import ExitStack
from pathlib import Path

from ..config.errors import InputError, StorageError
from ..config.loading import load_settings
from ..config.members import read_roster
from ..config.paths import Home
from ..config.plugins import add_plugin_folder
from ..features.export.backups import BackupStore
from ..features.export.databases import copy_databases
from ..features.export.occupancy import alone_in, forks_kept_here
from ..record.database import has_record, open_record
from .doctor import examine
from .wiring import feature_types


def every_home(install: Home) -> list[Home]:
    """The owner's home first, then the members' and everyone's forked agents."""
    members = (install.of_member(each.name) for each in read_roster(install).members)
    return [
        each
        for home in (install, *members)
        for each in (home, *map(home.fork, forks_kept_here(home, load_settings(home))))
    ]


def back_up(homes: list[Home], stand_in: Path) -> bool:
    """Back each up, and say whether the first is on a server. `stand_in` then gets its copy."""
    add_plugin_folder(homes[0].plugins)
    feature_types()  # They declare their tables.
    with ExitStack() as held:
        for home in homes:
            if home.is_read_only:
                raise StorageError(f"{home.root} is read-only, so it cannot be migrated.")
            try:
                held.enter_context(alone_in(home))
            except InputError:
                raise InputError(
                    f"An Everthread that is not the service has {home.root} open, such as `serve` "
                    "or `chat` in a terminal. Stop it, and update again. Nothing was changed."
                ) from None
        for home in filter(has_record, homes):
            BackupStore(home, load_settings(home).backup).make()
        if on_server := bool(load_settings(homes[0]).database_url):
            Home(stand_in).create()
            copy_databases(homes[0], Home(stand_in))
    return on_server


def faults_of(home: Home) -> dict[str, str]:
    """What `doctor` finds wrong, by the check's name. No model is asked."""
    checks = examine(home, with_models=False)
    return {each.name: each.detail for each in checks if each.status == "fault"}


def migrate(home: Home) -> None:
    open_record(home).close()
