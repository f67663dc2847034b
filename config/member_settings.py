"""Which of the owner's settings a member gets, and which they may set themselves.

Both are lists of what is allowed, so a setting that is added later is the owner's alone.
"""

import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from pydantic import SecretStr

from .errors import SettingsError
from .members import MCP_GRANT, Member, is_granted
from .models import PROGRAMS
from .paths import Home
from .settings import Settings

Tree = dict[str, Any]

_TIERS = ("model", "fast_model", "deep_model")
_PAID_BY_OWNER = (*_TIERS, "images", "speech", "voice")
"""These may use the main model's key, so they are the owner's together or the member's."""
_MEMORY = tuple(
    f"memory.{key}"
    for key in type(Settings().memory).model_fields
    if key not in ("compressor", "observer", "reflector")
)
_COMMON = (
    *_MEMORY,
    *("preset", "timezone", "night", "tools.off", "tools.budget_tokens", "events.capture_days"),
)
_RECALL = ("recall.enabled", "recall.effort", "recall.budget_tokens")
_INHERITED = (
    *_COMMON,
    *_RECALL,
    # Not shelf.redact, whose patterns spell out what the owner keeps private.
    *("shelf.slices", "shelf.drafts", "shelf.quiet_seconds", "shelf.index_tokens"),
    *("recall.embedder", "recall.embedder_url", "recall.embedder_api_key", "recall.reranker"),
    *("recall.device", "local_model", "backup", "web.hosts", "https", "events.ocr_languages"),
    *("search.engine", "search.base_url", "search.api_key", "search.fetch"),
    *("sandbox.backend", "sandbox.image", "sandbox.seconds", "sandbox.memory_mb"),
    *("sandbox.processes", "sandbox.disk_mb", "sandbox.output_bytes", "sandbox.apps_url"),
)
_ACCOUNTS = ("mail", "calendar", "contacts")
_GRANTED = {
    **{name: (name,) for name in (*_ACCOUNTS, "browser")},
    "mounts": ("sandbox.read_only", "sandbox.writable"),
    "network": ("search.private_networks", "sandbox.network", "sandbox.container_network"),
    "plugins": ("topology", "nodes", "hooks", "tools.own", "memory", "recall"),
}
_OWN = (
    *_COMMON,
    *_RECALL,
    *_TIERS,
    *_ACCOUNTS,
    *("mcpServers", "mcp", "shelf", "proactive", "thinking", "web.theme", "web.colours"),
    *("speech.language", "voice.speaker"),
)
_REMOTE_APIS = ("chat", "responses", "messages", "gemini", "ollama")
_MUST_BE_PUBLIC = "must be an encrypted, public address, unless the owner grants `network`"
_ENCRYPTED = ("https", "webcal", "webcals", "imaps", "smtps")


def member_tree(member: Member, owners: Settings, own: Tree) -> tuple[Tree, Tree]:
    """What the member inherits, and what of their own settings is laid over that."""
    given = owners.model_dump(exclude_unset=True)
    own = _picked(own, _OWN)
    own = {key: each for key, each in own.items() if not _refusal(member, {key: each})}
    keys = [*_INHERITED, *(key for grant in member.grants for key in _GRANTED.get(grant, ()))]
    inherited = _picked(given, keys)
    inherited["mcpServers"] = {
        name: server
        for name, server in given.get("mcpServers", {}).items()
        if MCP_GRANT + name in member.grants and name not in own.get("mcpServers", {})
    }
    # Never merged, or the owner's password would go to the member's server.
    for account in _ACCOUNTS:
        if own.get(account):
            inherited.pop(account, None)
    if not _has_own_model(own):
        inherited |= _picked(given, _PAID_BY_OWNER)
        limits = member.model_dump(include={"tokens_per_day", "dollars_per_day"})
        inherited["budget"] = {**limits, "hard": True}
        own = {key: each for key, each in own.items() if key not in _TIERS}
    return inherited, own


def may_set(home: Home, section: str) -> bool:
    """Whether this home's person may set a whole section."""
    return not home.member or section in _OWN


def check_member_settings(member: Member, tree: Tree) -> None:
    """Refuse settings that this member may not have. It looks up the hosts that they name."""
    if refusal := _refusal(member, tree):
        raise SettingsError(f"Nothing was changed: {refusal}.")
    for key, value in _leaves(tree):
        if "network" not in member.grants and _is_address(key, value) and _leads_inside(value):
            raise SettingsError(f"Nothing was changed: {key} leads to a private address.")


def check_address(home: Home, url: str) -> None:
    """Refuse an address that this home's person may not have the server connect to."""
    if not is_granted(home, "network") and (not _looks_public("", url) or _leads_inside(url)):
        raise SettingsError(f"That {_MUST_BE_PUBLIC}.")


def check_own_model(tree: Tree, changed_sections: set[str]) -> None:
    if changed_sections.intersection(_TIERS) and not _has_own_model(tree):
        raise SettingsError(
            "Nothing was changed: the owner's model is the owner's to set. For a model of your "
            "own, give model.api_key first."
        )


def _has_own_model(tree: Tree) -> bool:
    model = tree.get("model")
    return isinstance(model, Mapping) and bool(model.get("api_key") or model.get("base_url"))


def _refusal(member: Member, tree: Tree) -> str | None:
    for key, value in _leaves(tree):
        section, last = key.partition(".")[0], key.rpartition(".")[2]
        if not any(f"{key}.".startswith(f"{each}.") for each in _OWN):
            return f"only the owner of this install can set {key}"
        if section == "mcpServers" and (last in ("command", "callback_port") or "${" in value):
            return "a member's MCP server is a plain address, with no command and no variable"
        # A program would also send the owner's sign-in to the member's address.
        is_program = (last == "api" and value not in _REMOTE_APIS) or (
            last == "provider" and value in PROGRAMS
        )
        if section in _TIERS and is_program:
            return f"{key} would run a program on this machine"
        is_local = section in _TIERS and last in ("api", "provider") and "llama" in value
        is_inside = _is_address(key, value) and not _looks_public(key, value)
        if (is_local or is_inside) and "network" not in member.grants:
            return f"{key} {_MUST_BE_PUBLIC}"
    return None


def _is_address(key: str, value: str) -> bool:
    return bool(value) and key.endswith(("url", "issuer", "subscriptions"))


def _host_of(url: str) -> str:
    return (urlsplit(url if "://" in url else f"https://{url}").hostname or "").rstrip(".")


def _looks_public(key: str, url: str) -> bool:
    scheme, has_scheme, _ = url.strip().lower().partition("://")
    if has_scheme and scheme not in (*_ENCRYPTED, "imap", "smtp"):  # These two use STARTTLS.
        return False
    if key in ("calendar.url", "contacts.url") and url.lower() in ("icloud", "fastmail"):
        return True
    try:
        host = _host_of(url.strip())
    except ValueError:
        return False
    with suppress(ValueError):
        return ip_address(host).is_global
    ending = host.rpartition(".")[2]
    return "." in host and ending[:1].isalpha() and ending not in ("localhost", "local", "internal")


def _leads_inside(url: str) -> bool:
    try:
        found = socket.getaddrinfo(_host_of(url.strip()), None)
    except (OSError, UnicodeError):
        return False
    return not all(ip_address(each[4][0]).is_global for each in found)


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each value as text, with its dotted key. The entries of a list share theirs."""
    if isinstance(value, Mapping):
        for name, each in value.items():
            yield from _leaves(each, f"{key}.{name}" if key else name)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _leaves(each, key)
    elif value is not None:
        yield key, value.get_secret_value() if isinstance(value, SecretStr) else str(value)


def _picked(tree: Tree, keys: Iterable[str]) -> Tree:
    """These sections, and these keys of sections."""
    picked: Tree = {}
    for section, _, key in (each.partition(".") for each in keys):
        value = tree.get(section)
        if not key and value is not None:
            picked[section] = value
        elif isinstance(value, Mapping) and key in value:
            picked[section] = {**picked.get(section, {}), key: value[key]}
    return picked
