"""Checks everything an agent depends on, without opening it."""

import shlex
from collections.abc import Iterator

from ..config.errors import EverthreadError, StorageError
from ..config.health import Check
from ..config.loading import load_settings
from ..config.members import read_roster
from ..config.paths import Home
from ..config.plugins import add_plugin_folder, resolve
from ..config.settings import Settings
from ..features.export.occupancy import readable
from ..memory.compression import COMPRESSORS
from ..memory.health import check_entities, check_storage
from ..memory.index.keywords import KEYWORD_BACKENDS
from ..memory.observations.writers import OBSERVERS, REFLECTORS
from ..memory.personalities import unreadable_files
from ..memory.search.engine import ARMS
from ..models.encoders import Embedder
from ..tools.hooks import Hooks
from .model_setup import check_models
from .wiring import feature_types


def examine(home: Home, *, with_models: bool = True) -> Iterator[Check]:
    try:
        settings = load_settings(home)
        _load_named_parts(home, settings)
        read_roster(home)
    except EverthreadError as error:
        yield Check("settings", "fault", str(error))
        return
    yield Check("settings", "ok", f"home is {home.root}")
    if home.is_read_only:
        yield Check("home", "note", "it is read-only, so only recall and export work")
    try:
        with readable(home) as shown:
            yield from _check_data(shown, settings)
    except StorageError as error:
        yield Check("record", "fault", str(error))
    yield from _check_members(home)
    if with_models:
        yield from check_models(settings)


def _check_data(home: Home, settings: Settings) -> Iterator[Check]:
    yield from check_storage(home, Embedder.of(settings.recall).space)
    yield check_entities(home, settings.neo4j)
    for problem in unreadable_files(home.personalities):
        yield Check("personalities", "fault", problem)
    for feature in feature_types().values():
        yield from feature.health_checks(home, settings)


def _check_members(home: Home) -> Iterator[Check]:
    """A row for each member's record. Their accounts are theirs, and are not signed in to."""
    if home.root != home.install.root:
        return
    for member in read_roster(home).members:
        theirs, name = home.of_member(member.name), f"member {member.name}"
        try:
            space = Embedder.of(load_settings(theirs).recall).space
            with readable(theirs) as shown:
                rows = list(check_storage(shown, space))
        except EverthreadError as error:
            rows = [Check("settings", "fault", str(error))]
        if faults := [each.name for each in rows if each.status == "fault"]:
            command = f"everthread --member {shlex.quote(member.name)} doctor"
            yield Check(name, "fault", f"a fault in their {', '.join(faults)}. See `{command}`")
        else:
            yield Check(name, "ok", "their record is sound")


def _load_named_parts(home: Home, settings: Settings) -> None:
    from ..graphs.turn import build_turn

    add_plugin_folder(home.install.plugins)
    feature_types()
    build_turn(settings)
    Hooks(settings.hooks)
    resolve(settings.memory.compressor, "compressors", COMPRESSORS)
    resolve(settings.memory.observer, "observers", OBSERVERS)
    resolve(settings.memory.reflector, "reflectors", REFLECTORS)
    resolve(settings.recall.keyword_backend, "keyword_backends", KEYWORD_BACKENDS)
    for arm in settings.recall.arms:
        resolve(arm, "arms", {**ARMS, "entities": None})
