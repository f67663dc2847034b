"""What was last learnt of an MCP server. It is kept in a file, so that no turn waits to ask."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from ...config.paths import Home, write_private
from ...config.sections import McpServer
from .tool_list import ServerTool


@dataclass(frozen=True)
class SignInDemand:
    """A server's demand that the owner sign in."""

    challenge: dict[str, str] = field(default_factory=dict)
    """The parameters of its WWW-Authenticate header, such as the scopes that it wants."""
    of_a_call: bool = False
    """Whether it lists its tools all the same."""


EXPIRED = SignInDemand({"error": "expired"})
"""The stored tokens can no longer be refreshed, so the server was not asked."""


@dataclass(frozen=True)
class LastSeen:
    offers: list[ServerTool] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why, by the tool's name."""
    refusal: SignInDemand | None = None


class LastSeenFile:
    def __init__(self, home: Home, name: str, settings: McpServer) -> None:
        # Named by the settings, secret ones included, so that a changed server starts anew.
        whole = json.dumps([name, settings.model_dump()], default=lambda s: s.get_secret_value())
        digest = hashlib.sha256(whole.encode()).hexdigest()[:16]
        self._path: Path = home.root / "mcp" / f"{digest}.json"
        self._adapter = TypeAdapter(LastSeen)

    def read(self) -> LastSeen | None:
        try:
            return self._adapter.validate_json(self._path.read_bytes())
        except (OSError, ValueError):
            return None

    def write(self, seen: LastSeen) -> None:
        with suppress(OSError):  # Without the file, the next start only has to wait for the list.
            self._path.parent.mkdir(exist_ok=True)
            write_private(self._path, self._adapter.dump_json(seen).decode())


def tokens_folder(home: Home) -> Path:
    """Where sign-ins are kept. A forked agent shares its parent's, as it does the servers."""
    return (home.parent or home).root / "mcp-tokens"


def sign_in_advice(name: str, refusal: SignInDemand) -> str:
    how = f"Run `everthread mcp-servers sign-in {name}`, or sign in under Settings in the dashboard"
    if refusal.of_a_call:
        return f"it needs a sign-in, or a wider one, for some of its tools. {how}."
    if refusal == EXPIRED or "resource_metadata" in refusal.challenge:
        return f"it needs a sign-in. {how}."
    return f"it needs a sign-in or a key (401). {how}; a key goes in its headers."
