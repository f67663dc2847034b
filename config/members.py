"""The list of a household's members, with what the owner allows each. No member can write it."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock
from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt

from .errors import InputError, SettingsError, one_line
from .limits import checked_file_name
from .paths import Home, write_private

OWNER_ID = "owner"
MCP_GRANT = "mcp:"
GRANTS = {
    "mail": "read and send your mail",
    "calendar": "read and change your calendars",
    "contacts": "read your contacts",
    "browser": "drive Chromium on this machine, with sign-ins of their own",
    "mounts": "see the folders that you have mounted in the sandbox",
    "network": "reach private addresses and the sandbox's network, and name any server",
    "plugins": "run your plug-ins: hooks, tools, nodes and topology",
}
"""Besides these, `mcp:NAME` grants one of the owner's MCP servers."""


class Member(BaseModel):
    """A person with a memory of their own on the owner's install."""

    name: str
    id: str = Field(default_factory=lambda: secrets.token_hex(4))
    """Unlike the name, it never passes to another person."""
    grants: list[str] = []
    tokens_per_day: NonNegativeInt = 1_000_000
    dollars_per_day: NonNegativeFloat = 2
    revision: int = 0
    """It rises when their agent must be opened anew, as after a change of grants."""


class Roster(BaseModel):
    """Everyone in a household."""

    owner: str = "owner"
    """What the members call the owner."""
    members: list[Member] = []

    def get(self, name: str) -> Member:
        for member in self.members:
            if member.name.casefold() == name.strip().casefold():
                return member
        raise InputError(f"There is no member named {name!r}. See `everthread members`.")

    @property
    def names_owner(self) -> bool:
        """Whether the owner has said what to call them."""
        return self.owner != Roster().owner

    def people(self) -> dict[str, str]:
        """Each person's name by their id, the owner's first."""
        return {OWNER_ID: self.owner} | {each.id: each.name for each in self.members}

    def unused(self, name: str) -> str:
        name = checked_file_name(name, "member")
        if name.casefold() in map(str.casefold, self.people().values()):
            raise InputError(f"Someone in the household is already called {name!r}.")
        return name


def read_roster(home: Home) -> Roster:
    """The roster of the install that this home is part of."""
    path = home.install.roster
    try:
        return Roster.model_validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return Roster()
    except (OSError, ValueError) as error:
        raise SettingsError(f"{path} cannot be read: {one_line(error)}.") from None


@contextmanager
def changing_roster(home: Home) -> Iterator[Roster]:
    """The roster, which is saved if the block ends well."""
    if home.member:
        raise InputError("Only the owner can change the household.")
    home.install.create()
    home.members.mkdir(mode=0o700, exist_ok=True)
    with FileLock(home.members / ".roster.lock"):
        roster = read_roster(home)
        yield roster
        write_private(home.install.roster, roster.model_dump_json(indent=2))


def member_of(home: Home) -> Member | None:
    """The member whose home this is. None for the owner's."""
    return read_roster(home).get(home.member) if home.member else None


def is_granted(home: Home, grant: str) -> bool:
    member = member_of(home)
    return member is None or grant in member.grants


def require_owner(home: Home, to: str) -> None:
    if home.member:
        raise InputError(f"Only the owner of this install can {to}.")
