"""Sets up, tests and removes the outside accounts that features offer."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import SecretStr

from ..config.accounts import Account, AccountSignIn
from ..config.editing import in_force, update_settings
from ..config.errors import EverthreadError, InputError
from ..config.loading import load_settings, read_file, validate
from ..config.member_settings import check_member_settings
from ..config.members import member_of
from ..config.paths import Home
from ..config.settings import Settings
from ..features.feature import Feature

Changes = dict[str, Any]
"""By key within a section. None unsets one."""


@dataclass(frozen=True)
class AccountState:
    """An account as it is saved."""

    account: Account
    is_set_up: bool
    values: Mapping[str, str]
    """Each field as it would be typed. A secret is stars, or empty."""


@dataclass(frozen=True)
class ConnectResult:
    """What came of a set-up: a line for the owner, or a sign-in that it waits for."""

    summary: str = ""
    sign_in_url: str | None = None
    asks: str | None = None
    """For a sign-in by code, which one is wanted."""


class Accounts:
    """Mail, calendars and the like, as `agent.accounts`."""

    def __init__(self, home: Home, features: Iterable[Feature]) -> None:
        self._home, self._features = home, features
        self._waiting: dict[str, tuple[AccountSignIn, Changes]] = {}

    def all(self) -> list[AccountState]:
        settings, found = load_settings(self._home), []
        for account in (each for feature in self._features for each in feature.accounts()):
            shown = in_force(self._home, account.section)
            values = {each.key: _as_typed(shown[each.key]) for each in account.fields}
            found.append(AccountState(account, account.is_set_up(settings), values))
        return found

    def get(self, name: str) -> AccountState:
        found = {each.account.section: each for each in self.all()}
        if name not in found:
            raise InputError(f"There is no account {name!r}. There are: {', '.join(found)}.")
        return found[name]

    def test(self, name: str) -> str:
        """Connect with what is saved, and say what was found."""
        if not (state := self.get(name)).is_set_up:
            raise InputError(f"{name} is not set up. Run `everthread accounts connect {name}`.")
        return state.account.test(self._home, load_settings(self._home))

    def connect(self, name: str, typed: Mapping[str, str]) -> ConnectResult:
        """Try these values, and save them if they work. A secret that is left empty is kept."""
        state = self.get(name)
        account, changes = state.account, self._changes(state, typed)
        settings = self._with(name, changes)
        for field in account.fields:
            if field.required and not getattr(getattr(settings, name), field.key):
                raise InputError(f"{field.label} is needed: give {field.key}.")
        if account.sign_in and (begun := account.sign_in(self._home, settings)):
            self._waiting[name] = begun, changes
            return ConnectResult(sign_in_url=begun.url, asks=begun.asks)
        return self._save(account, changes)

    def finish_sign_in(self, name: str, address: str) -> ConnectResult:
        """End the sign-in that `connect` began, with the browser's last address or the code."""
        if name not in self._waiting:
            raise InputError(f"No sign-in to {name} is under way. Start again.")
        begun, changes = self._waiting[name]
        changes = {**changes, **begun.finish(address.strip())}
        del self._waiting[name]
        return self._save(self.get(name).account, changes)

    def disconnect(self, name: str) -> str:
        account, left = self.get(name).account, ""
        if account.sign_out:
            left = account.sign_out(self._home, load_settings(self._home))
        update_settings(self._home, {name: None})
        said = f"{account.title} is disconnected. What is in memory stays. {left}"
        return said.strip() + _overridden(self._home, name)

    def _changes(self, state: AccountState, typed: Mapping[str, str]) -> Changes:
        fields = {each.key: each for each in state.account.fields}
        if unknown := typed.keys() - fields.keys():
            raise InputError(f"There is no {min(unknown)!r}. There are: {', '.join(fields)}.")
        changes: Changes = {}
        for key, text in typed.items():
            if fields[key].kind == "secret":
                changes |= {key: text.strip()} if text.strip() else {}
            elif fields[key].kind == "list" and text.strip() != state.values[key]:
                changes[key] = [*filter(None, map(str.strip, re.split(r"\n|, ", text)))] or None
            elif text.strip() != state.values[key]:
                changes[key] = text.strip() or None
        if any(fields[key].names_server for key in changes):
            saved = getattr(load_settings(self._home), state.account.section)
            secrets = [key for key, value in saved if isinstance(value, SecretStr)]
            changes = dict.fromkeys(secrets) | changes
        return changes

    def _with(self, name: str, changes: Changes) -> Settings:
        settings = load_settings(self._home)
        saved = getattr(settings, name)
        values = {key: getattr(saved, key) for key in saved.model_fields_set} | changes
        if member := member_of(self._home):  # What is in force may be the owner's, by a grant.
            values = read_file(self._home.config).get(name, {}) | changes
            check_member_settings(member, {name: values})
        tree = {name: {key: value for key, value in values.items() if value is not None}}
        section = getattr(validate(tree, "Nothing was saved"), name)
        return settings.model_copy(update={name: section})

    def _save(self, account: Account, changes: Changes) -> ConnectResult:
        name = account.section
        try:
            found = account.test(self._home, self._with(name, changes))
        except EverthreadError as error:
            raise error.with_outcome("Nothing was saved.") from None
        update_settings(self._home, {f"{name}.{key}": value for key, value in changes.items()})
        return ConnectResult(f"{found.removesuffix('.')}. Saved.{_overridden(self._home, name)}")


def _as_typed(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value or "")


def _overridden(home: Home, name: str) -> str:
    if home.member:
        return ""
    names = [each for each in os.environ if each.startswith(f"EVERTHREAD_{name.upper()}__")]
    return f" The environment still sets {', '.join(sorted(names))}." if names else ""
