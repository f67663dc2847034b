"""Reads settings: a preset, then config.toml, then the environment, each over the last."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import EnvSettingsSource
from pydantic_settings import SettingsError as EnvironmentParseError

from .errors import SettingsError, one_line
from .member_settings import member_tree
from .members import Member, member_of
from .models import SERVER_SECRETS, SERVER_TRAITS, Endpoint
from .paths import Home
from .settings import PRESETS, HookSettings, Settings

Tree = dict[str, Any]

_PREFIX = "EVERTHREAD_"
# These belong to paths, so they are not misspellings.
_OTHER_VARIABLES = ("EVERTHREAD_HOME", "EVERTHREAD_CACHE")
_OPEN_TABLES = re.compile(r"(nodes|mcpservers|\w*model\.(headers|extra_body))\.")


def load_settings(home: Home) -> Settings:
    if member := member_of(home):
        return _settings_of_member(home, member)
    inherited = read_file((home.parent or home).config)
    for_forks = inherited.pop("fork_agent", {})
    validate(overlay(inherited, {}), str((home.parent or home).config))
    validate(overlay(inherited, for_forks), f"{(home.parent or home).config} [fork_agent]")
    tree = overlay(inherited, _from_environment())
    if home.parent:
        tree.pop("database_url", None)  # A database holds one agent's record.
        tree = overlay(overlay(tree, for_forks), read_file(home.config))
    tree = overlay(PRESETS.get(str(tree.get("preset")), {}), _with_openai_variables(tree))
    return validate(tree, f"{home.config} or the environment" if home.parent else "The environment")


def _settings_of_member(home: Home, member: Member) -> Settings:
    """A part of the owner's settings, then the member's own. The environment is the owner's."""
    own = read_file((home.parent or home).config)
    if home.parent:
        own = overlay(own, read_file(home.config))
    tree = overlay(*member_tree(member, load_settings(home.install), own))
    return validate(overlay(PRESETS.get(str(tree.get("preset")), {}), tree), str(home.config))


def read_file(path: Path) -> Tree:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, OSError) as error:
        raise SettingsError(f"{path}: {one_line(error)}.") from error


def validate(tree: Tree, source: str) -> Settings:
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        key = ".".join(part for part in fault["loc"] if isinstance(part, str))
        if fault["type"] == "extra_forbidden":
            problem = unknown_key(key)
        else:
            problem = f"{key}: {fault['msg'].removeprefix('Value error, ')}."
        raise SettingsError(f"{source}: {problem}") from None


def overlay(base: Mapping[str, Any], top: Any) -> Tree:
    """`top` laid over `base`, section by section."""
    if not isinstance(top, Mapping):
        raise SettingsError("fork_agent must be a section: [fork_agent].")
    merged = dict(base)
    if top.get("base_url", base.get("base_url")) != base.get("base_url"):
        for key in (*SERVER_SECRETS, *(SERVER_TRAITS if "base_url" in base else ())):
            merged.pop(key, None)
    for key, value in top.items():
        below = merged.get(key)
        both_sections = isinstance(below, Mapping) and isinstance(value, Mapping)
        merged[key] = overlay(merged[key], value) if both_sections else value
    return merged


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def unknown_key(key: str) -> str:
    nearest = difflib.get_close_matches(key, [*_known_keys(), "fork_agent"], n=1, cutoff=0)[0]
    return f"there is no setting {key!r}. Did you mean {nearest!r}?"


def _known_keys() -> list[str]:
    return [
        *Settings.model_fields,
        *(key for key, _ in flatten(Settings().model_dump())),
        *(f"hooks.{field}" for field in HookSettings.model_fields),
        *(f"model.fallbacks.{field}" for field in Endpoint.model_fields),
    ]


def _from_environment() -> Tree:
    known = [key.lower() for key in _known_keys()]
    for variable in os.environ:
        if not variable.startswith(_PREFIX) or variable in _OTHER_VARIABLES:
            continue
        key = variable.removeprefix(_PREFIX).lower().replace("__", ".")
        if not (key in known or _OPEN_TABLES.match(key)):
            names = [_PREFIX + name.upper().replace(".", "__") for name in known]
            nearest = difflib.get_close_matches(variable, [*names, *_OTHER_VARIABLES], 1, 0)[0]
            raise SettingsError(f"{variable} is not a setting. Did you mean {nearest}?")
    fields: Any = Settings  # The source reads no more than a model's fields.
    try:
        return EnvSettingsSource(
            fields, env_prefix=_PREFIX, env_nested_delimiter="__", env_ignore_empty=True
        )()
    except EnvironmentParseError as error:
        raise SettingsError(f"The environment: {one_line(error)}. Write lists as JSON.") from None


def _with_openai_variables(tree: Tree) -> Tree:
    model = dict(tree.get("model", {}))
    is_openai = model.get("api") in (None, "chat", "responses") and (
        model.get("provider") in (None, "openai")
    )
    if not is_openai:
        return tree
    server = os.environ.get("OPENAI_BASE_URL")
    if server and not model.get("base_url") and not model.get("api_key"):
        model["base_url"] = server
    # A key exported for other programs is not sent to a server that config.toml names.
    keyed = (server, os.environ.get(f"{_PREFIX}MODEL__BASE_URL"), None)
    key = os.environ.get("OPENAI_API_KEY")
    if key and not model.get("api_key") and model.get("base_url") in keyed:
        model["api_key"] = key
    elif server and os.environ.get(f"{_PREFIX}MODEL__API_KEY"):
        model.setdefault("base_url", server)
    return {**tree, "model": model}
