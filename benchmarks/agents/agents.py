"""How each agent is pointed at the model, asked once, and served. All else is its default."""

import json
import os
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from helpers import free_port
from isolation import IS_ISOLATED, empty_environment

from everthread.config.editing import update_settings
from everthread.config.paths import Home

_MODEL, _CONTEXT_TOKENS = "scripted", 128_000
_KEY = "made-up-key-0123456789abcdef0123456789"
_CONVERSATION = "benchmark"


class Contender(ABC):
    """One agent in a scratch home of its own."""

    title: str

    def __init__(self, program: list[str], home: Path, model_url: str) -> None:
        if not IS_ISOLATED:
            raise SystemExit("Agents are started only by `python -m benchmarks.agents`.")
        self.program, self.home, self.port = program, home, free_port()
        self.environment = empty_environment(home)
        self.environment["PATH"] += f"{os.pathsep}{Path(program[0]).parent}"
        self.log = home / "output.log"
        self.configure(model_url)

    @abstractmethod
    def configure(self, model_url: str) -> None: ...

    @abstractmethod
    def asking(self, question: str) -> list[str]:
        """The arguments for one message in a new process."""

    @abstractmethod
    def serving(self) -> list[str]:
        """The arguments for the server that has its OpenAI-compatible endpoint."""

    @abstractmethod
    def fields(self) -> dict[str, str]:
        """What a request to that endpoint holds beside the message."""

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {_KEY}"}

    def start(self, arguments: list[str]) -> subprocess.Popen[bytes]:
        with self.log.open("wb") as log:
            return subprocess.Popen(
                [*self.program, *arguments],
                env=self.environment,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def run(self, arguments: list[str]) -> None:
        if self.start(arguments).wait():
            raise self.failure(f"`{arguments[0]}` failed")

    def failure(self, what: str) -> SystemExit:
        return SystemExit(f"{self.title}: {what}.\n{self.log.read_text(errors='replace')[-3000:]}")

    def write(self, name: str, settings: dict[str, Any]) -> None:
        (path := self.home / name).parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(settings), encoding="utf-8")


class Everthread(Contender):
    title = "Everthread"

    def configure(self, model_url: str) -> None:
        self.data = Home(self.home / "data")
        self.environment |= {name: os.environ[name] for name in ("EVERTHREAD_CACHE", "PYTHONPATH")}
        self.environment["EVERTHREAD_HOME"] = str(self.data.root)
        model = {"name": _MODEL, "base_url": model_url, "context_tokens": _CONTEXT_TOKENS}
        update_settings(self.data, {f"model.{name}": value for name, value in model.items()})

    def set_up_every_ability(self) -> None:
        """The accounts are on a closed port, since a tool is offered without a connection."""
        closed = f"127.0.0.1:{self.port}"
        settings = {
            "browser.enabled": True,
            "images.name": "painter",
            "images.base_url": f"http://{closed}/v1",
            "mail.address": "owner@example.org",
            "mail.password": _KEY,
            "mail.imap_url": f"imaps://{closed}",
            "mail.smtp_url": f"smtps://{closed}",
            "calendar.url": f"http://{closed}/",
            "contacts.url": f"http://{closed}/",
            "telegram_account.phone": "+15555550100",
            "telegram_account.api_id": 1,
            "telegram_account.api_hash": "0" * 32,
            "telegram_account.follow": ["family"],
        }
        update_settings(self.data, settings)
        (self.data.root / "companions").mkdir()
        (skill := self.data.skills / "letters").mkdir(parents=True)
        about = "---\nname: letters\ndescription: How to lay out a formal letter.\n---\nBe brief.\n"
        (skill / "SKILL.md").write_text(about, encoding="utf-8")

    def asking(self, question: str) -> list[str]:
        return ["ask", question]

    def serving(self) -> list[str]:
        return ["serve", "--port", str(self.port)]

    def fields(self) -> dict[str, str]:
        return {"model": "everthread"}

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.data.token.read_text().strip()}"}


class Hermes(Contender):
    title = "Hermes Agent"

    def configure(self, model_url: str) -> None:
        model = {"provider": "custom", "default": _MODEL, "base_url": model_url, "api_key": _KEY}
        self.write(".hermes/config.yaml", {"model": model | {"context_length": _CONTEXT_TOKENS}})
        endpoint = {"ENABLED": "true", "KEY": _KEY, "PORT": str(self.port)}
        self.environment |= {f"API_SERVER_{name}": value for name, value in endpoint.items()}

    def asking(self, question: str) -> list[str]:
        return ["--oneshot", question]

    def serving(self) -> list[str]:
        return ["gateway", "run"]

    def fields(self) -> dict[str, str]:
        return {"model": "hermes-agent"}

    def headers(self) -> dict[str, str]:
        return super().headers() | {"X-Hermes-Session-Id": _CONVERSATION}


class OpenClaw(Contender):
    title = "OpenClaw"

    def configure(self, model_url: str) -> None:
        provider = {"baseUrl": model_url, "apiKey": _KEY, "api": "openai-completions"}
        model = {"id": _MODEL, "name": _MODEL, "contextWindow": _CONTEXT_TOKENS}
        settings = {
            "models": {"providers": {"loopback": provider | {"models": [model]}}},
            "agents": {"defaults": {"model": {"primary": f"loopback/{_MODEL}"}}},
            "gateway": {
                "mode": "local",
                "port": self.port,
                "auth": {"mode": "token", "token": _KEY},
                "http": {"endpoints": {"chatCompletions": {"enabled": True}}},
            },
        }
        self.write(".openclaw/openclaw.json", settings)

    def asking(self, question: str) -> list[str]:
        return ["agent", "--local", "--agent", "main", "--message", question]

    def serving(self) -> list[str]:
        return ["gateway", "run"]

    def fields(self) -> dict[str, str]:
        return {"model": "openclaw", "user": _CONVERSATION}


AGENTS: dict[str, type[Contender]] = {
    "everthread": Everthread,
    "hermes": Hermes,
    "openclaw": OpenClaw,
}
