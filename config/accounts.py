"""An outside account, as a feature describes it to the terminal and the dashboard."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from .errors import EverthreadError
from .health import Check
from .paths import Home
from .settings import Settings


@dataclass(frozen=True)
class AccountField:
    """One thing that set-up asks for."""

    key: str
    """Within the account's section of the settings."""
    label: str
    kind: Literal["text", "secret", "list", "choice"] = "text"
    required: bool = False
    hint: str = ""
    choices: Sequence[str] = ()
    names_server: bool = False
    """Whether it says where the secrets go, so that a change of it drops the saved ones."""
    advanced: bool = False
    """Whether most owners leave it empty. A terminal then does not ask for it."""


@dataclass(frozen=True)
class AccountSignIn:
    """A sign-in that set-up waits for: in the browser at `url`, or by a code."""

    url: str | None
    finish: Callable[[str], Mapping[str, str | None]]
    """From the browser's last address or the code, the settings to save with the rest."""
    asks: str | None = None
    """Which code is wanted, in words for the owner."""


@dataclass(frozen=True)
class Account:
    """What to ask for, and how to try it."""

    section: str
    """Of the settings. It is also the account's name."""
    title: str
    about: str
    fields: Sequence[AccountField]
    test: Callable[[Home, Settings], str]
    """Connects, changes nothing, and says what it found; or raises an `EverthreadError`."""
    sign_in: Callable[[Home, Settings], AccountSignIn | None] | None = None
    """Begins a sign-in, if these settings need one."""
    sign_out: Callable[[Home, Settings], str] | None = None
    """Ends a sign-in that is kept outside the settings. It returns what is left to the owner."""

    def is_set_up(self, settings: Settings) -> bool:
        section = getattr(settings, self.section)
        usual = type(section)()
        needed = [each for each in self.fields if each.required] or self.fields
        return any(getattr(section, each.key) != getattr(usual, each.key) for each in needed)

    def check(self, home: Home, settings: Settings) -> Check:
        """Its row of `doctor`."""
        if not self.is_set_up(settings):
            advice = f"not set up; `everthread accounts connect {self.section}` does that"
            return Check(self.section, "note", advice)
        try:
            return Check(self.section, "ok", self.test(home, settings))
        except EverthreadError as error:
            return Check(self.section, "fault", str(error))
