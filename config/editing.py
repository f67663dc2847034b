"""Shows the settings without their secrets, and changes config.toml, keeping its layout."""

import json
import logging
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import ConvertError

from .errors import InputError, SettingsError, one_line
from .loading import flatten, load_settings, overlay, read_file, unknown_key, validate
from .member_settings import check_member_settings, check_own_model
from .members import member_of
from .models import SERVER_SECRETS, SERVER_TRAITS
from .paths import Home, write_private
from .sections import McpServer

log = logging.getLogger(__name__)

_SECRET_IN_URL = re.compile(r"(?<=://)[^/]*(?=@)|(?<=\?).+")
_EXAMPLE = '{"mcpServers": {"name": {"command": "…"}}}'
_OF_A_MAILBOX = (
    ("imap_url", "smtp_url", "token_url", "provider"),
    ("password", "client_secret", "refresh_token"),
)
# By section: the keys that say where its secrets go, and those secrets.
_SERVERS_AND_SECRETS = {
    "mail": _OF_A_MAILBOX,
    "email": _OF_A_MAILBOX,
    "matrix": (("homeserver",), ("password",)),
}
_OUR_NAMES = {"serverUrl": "url", "httpUrl": "url", "transport": "type", "includeTools": "tools"}

# Only the first agent's are in force, since its process runs the server, the bot and the timers.
_OF_THE_INSTALL = (
    "web",
    "https",
    "telegram",
    "matrix",
    "discord",
    "email",
    "telegram_account",
    "webhook",
    "proactive",
    "events",
    "backup",
    "budget",
    "sandbox.apps_url",
)


def in_force(home: Home, key: str | None = None) -> Any:
    """One setting, one section, or all of them."""
    value = _masked(load_settings(home).model_dump(mode="json"))
    if not key:
        return value
    for part in key.split("."):
        if not isinstance(value, dict) or part not in value:
            raise SettingsError(f"config: {unknown_key(key)}")
        value = value[part]
    return value


def as_lines(tree: dict[str, Any]) -> str:
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in flatten(tree))
    return "\n".join(lines)


def _masked(value: Any) -> Any:
    """The value without passwords in its addresses. Keys hide themselves."""
    if isinstance(value, dict):
        return {key: _masked(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_masked(each) for each in value]
    if isinstance(value, str) and "://" in value:
        return _SECRET_IN_URL.sub("**********", value)
    return value


def _holder_of(home: Home, key: str) -> Home:
    """The agent whose config.toml holds this setting for that one."""
    is_shared = any(f"{key}.".startswith(f"{each}.") for each in _OF_THE_INSTALL)
    return home.parent if home.parent and is_shared else home


def parse_value(typed: str) -> Any:
    """A value typed on a command line: TOML or a JSON object if it is that, otherwise text."""
    if typed.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(typed, object_hook=_without_nulls)
    try:
        return tomllib.loads(f"value = {typed}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return typed


def set_typed(home: Home, key: str, typed: str) -> None:
    """Set a key to a value as it was typed. Servers given as `mcpServers` join those there are."""
    if key == "mcpServers":
        add_servers(home, typed)
    else:
        update_settings(home, {key: parse_value(typed)})


def add_servers(home: Home, pasted: str | bytes) -> list[str]:
    servers = _pasted_servers(pasted)
    update_settings(home, {f"mcpServers.{name}": server for name, server in servers.items()})
    return list(servers)


def unset(home: Home, key: str) -> None:
    if not (_sets(home, key) or _sets(_holder_of(home, key), key)):
        raise SettingsError(f"config.toml does not set {key}.")
    update_settings(home, {key: None})


def update_settings(home: Home, changes: Mapping[str, Any]) -> None:
    """Set dotted keys, or unset those given as None. Nothing is written unless all are valid."""
    shared = {key: value for key, value in changes.items() if _holder_of(home, key) != home}
    # A forked agent's own value would hide the one that is in force.
    own = {key: value for key, value in changes.items() if key not in shared}
    own |= {key: None for key in shared if _sets(home, key)}
    texts = {home: _changed(home, own)} if own or not shared else {}
    if shared and home.parent:
        texts[home.parent] = _changed(home.parent, shared)
    for each, text in texts.items():
        each.create()
        write_private(each.config, text)


def _sets(home: Home, key: str) -> bool:
    return any(f"{each}.".startswith(f"{key}.") for each, _ in flatten(read_file(home.config)))


def _changed(home: Home, changes: Mapping[str, Any]) -> str:
    exists = bool(read_file(home.config)) or home.config.exists()
    document = tomlkit.parse(home.config.read_text(encoding="utf-8-sig") if exists else "")
    for key, value in changes.items():
        *sections, last = key.split(".")
        table: Any = document
        for section in sections:
            if not isinstance(table.get(section), Mapping):
                table[section] = tomlkit.table()
            table = table[section]
        if last == "base_url" and table.get(last, value) != value:
            for stale in (*SERVER_SECRETS, *SERVER_TRAITS):
                if f"{key.removesuffix(last)}{stale}" not in changes and table.pop(stale, None):
                    log.warning("The old server's %s was removed. Set the new one's.", stale)
        servers, secrets = _SERVERS_AND_SECRETS.get(".".join(sections), ((), ()))
        if last in servers and value is not None and table.get(last, value) != value:
            for stale in secrets:
                if f"{sections[0]}.{stale}" not in changes and table.pop(stale, None):
                    log.warning("The old server's %s was removed. Set the new one's.", stale)
        is_servers_url = sections[:1] == ["mcpServers"] and last == "url"
        if is_servers_url and table.get(last, value) != value and table.pop("headers", None):
            log.warning("The old server's headers were removed. Set the new one's.")
        if value is None:
            table.pop(last, None)
        else:
            try:
                table[last] = value
            except ConvertError:
                raise SettingsError(f"Nothing was changed: {key} cannot hold null.") from None
    tree = document.unwrap()
    if member := member_of(home):
        touched = {key.partition(".")[0] for key, value in changes.items() if value is not None}
        check_member_settings(member, {key: tree[key] for key in touched})
        check_own_model(overlay(read_file((home.parent or home).config), tree), touched)
    for_forks = tree.pop("fork_agent", {})
    validate(tree, "Nothing was changed")
    validate(overlay(tree, for_forks), "Nothing was changed")
    return tomlkit.dumps(document)


def _without_nulls(table: dict[str, Any]) -> dict[str, Any]:
    # TOML has no null.
    return {key: value for key, value in table.items() if value is not None}


def _pasted_servers(pasted: str | bytes) -> dict[str, dict[str, Any]]:
    """MCP servers, from the JSON that their authors and other programs give."""
    try:
        found = json.loads(pasted)
    except (ValueError, RecursionError) as error:
        raise InputError(f"That is not JSON like {_EXAMPLE}: {one_line(error)}.") from None
    if isinstance(found, dict):
        found = found.get("mcpServers", found.get("servers", found))
    if not (found and isinstance(found, dict) and all(isinstance(v, dict) for v in found.values())):
        raise InputError(f"That names no server. Give JSON like {_EXAMPLE}.")
    # A dot would split the name in a setting's key.
    return {name.replace(".", "-"): _server(name, fields) for name, fields in found.items()}


def _server(name: str, given: dict[str, Any]) -> dict[str, Any]:
    fields = {_OUR_NAMES.get(key, key): value for key, value in given.items() if value is not None}
    if fields.pop("enabled", True) is False:
        fields["disabled"] = True
    if foreign := sorted(fields.keys() - McpServer.model_fields.keys()):
        log.warning("%s: left out %s, which only other programs use.", name, ", ".join(foreign))
    return {key: value for key, value in fields.items() if key not in foreign}
