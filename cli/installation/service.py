"""What the service runs, and the environment that it runs in."""

import json
import os
import re
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from ...config.errors import InputError
from ...config.paths import Home, write_private
from .programs import AS_MODULE, Command

# Where things are. These hold no secret, so the service is given the shell's.
_CARRIED = ("PATH", "EVERTHREAD_CACHE", "HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME")
_READ = re.compile(
    r"EVERTHREAD_.+|OPENAI_(API_KEY|BASE_URL)|(HTTPS?|ALL|NO)_PROXY|HF_(TOKEN|ENDPOINT|HUB_OFFLINE)"
    r"|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|CODEX_HOME|CLAUDE_CONFIG_DIR|DOCKER_HOST|TZ",
    re.IGNORECASE,
)
_UNWRITABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True)
class Service:
    """The owner's choices at `service install`, from which each system's file is written."""

    python: str
    home: str
    host: str
    port: int
    variables: dict[str, str]

    @classmethod
    def of_this_shell(cls, home: Home, host: str, port: int) -> Self:
        if _UNWRITABLE.search(f"{sys.executable}{home.root}{host}"):
            raise InputError(
                "A service cannot be given a path that has a control character or is not Unicode."
            )
        variables = {name: os.environ[name] for name in _CARRIED if os.environ.get(name)}
        return cls(sys.executable, str(home.root), host, port, variables)

    @classmethod
    def saved(cls) -> Self | None:
        """None if there is no service, or if its file was written by hand."""
        with suppress(OSError, ValueError, TypeError):
            return cls(**json.loads(choices_file().read_bytes()))
        return None

    def save(self) -> None:
        choices_file().parent.mkdir(parents=True, exist_ok=True)
        write_private(choices_file(), json.dumps(asdict(self), indent=2))

    @property
    def command(self) -> Command:
        options = ["--host", self.host, "--port", str(self.port)]
        return [self.python, *AS_MODULE, "--home", self.home, "service", "run", *options]

    @property
    def is_this_installation(self) -> bool:
        return Path(self.python).parent.resolve() == Path(sys.executable).parent.resolve()


def choices_file() -> Path:
    return Path.home() / ".config" / "everthread-service.json"


def variables_file() -> Path:
    """The owner's own variables for the service, a `NAME=value` on each line."""
    return Path.home() / ".config" / "everthread.env"


def owners_variables() -> dict[str, str]:
    from dotenv import dotenv_values

    found = dotenv_values(variables_file(), interpolate=False, encoding="utf-8-sig")
    return {name: value for name, value in found.items() if value is not None}


def enter_environment() -> None:
    """Give this process the service's variables. A service manager's own PATH is too short."""
    saved = Service.saved()
    for name, value in ((saved.variables if saved else {}) | owners_variables()).items():
        if name == "PATH" or name not in os.environ:
            os.environ[name] = value


def only_in_shell(home: Home) -> list[str]:
    """The names of this shell's variables that Everthread reads, and the service will lack."""
    named: set[str] = set()
    with suppress(OSError):  # As ${NAME} in an MCP server's settings.
        named.update(re.findall(r"\$\{(?:env:)?(\w+)", home.config.read_text("utf-8", "replace")))
    given = {*_CARRIED, *owners_variables(), "EVERTHREAD_HOME", "HOME", "USER"}
    return sorted(
        name
        for name, value in os.environ.items()
        if value and name not in given and (name in named or _READ.fullmatch(name))
    )
