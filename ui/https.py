"""Gives the dashboard an HTTPS address, by running the owner's Tailscale, Caddy or SSH."""

import asyncio
import json
import logging
import os
import shlex
import shutil
import ssl
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.request import urlopen

from filelock import AsyncFileLock, FileLock, Timeout

from ..agent import Agent
from ..config.errors import InputError, one_line
from ..config.health import Check
from ..config.members import read_roster
from ..config.network import tls_context
from ..config.paths import Home
from ..config.sections import HttpsSettings
from .apps.hosts import apps_hosts_of
from .devices import Sessions

log = logging.getLogger(__name__)

LOOK_SECONDS = 2.0
_RETRY_SECONDS = 15
_ANSWER_SECONDS = 5
_LOG_BYTES = 1_000_000
_SSH_OPTIONS = ("BatchMode=yes", "ExitOnForwardFailure=yes", "ServerAliveInterval=20")


def require_program(name: str) -> None:
    if not shutil.which(name):
        raise InputError(f"The program {name} is not installed here, or is not on the PATH.")


def tailscale_host() -> str:
    """This machine's name in the owner's tailnet, if it can have a certificate."""
    require_program("tailscale")
    asked = subprocess.run(["tailscale", "status", "--json"], capture_output=True, text=True)
    if asked.returncode:
        raise InputError(f"Tailscale does not answer: {one_line(asked.stderr)}")
    status = json.loads(asked.stdout)
    if status["BackendState"] != "Running":
        raise InputError("Tailscale is not connected. Run `tailscale up`.")
    if (host := status["Self"]["DNSName"].rstrip(".")) not in (status.get("CertDomains") or ()):
        raise InputError(
            "Your tailnet gives out no certificates. Turn on MagicDNS and HTTPS at "
            "https://login.tailscale.com/admin/dns, and run this again."
        )
    return host


@dataclass(frozen=True)
class _Program:
    """A command that serves the address for as long as it runs, and the line that it reads."""

    words: tuple[str, ...]
    reads: str = ""

    def as_script(self) -> str:
        """For `sh`. The program ends when its input does, so it cannot outlive a killed server."""
        watch = "exec 3<&0; (cat <&3; kill $$) >/dev/null 2>&1 &"
        return f"{watch} exec {shlex.join(self.words)} <<'END'\n{self.reads}\nEND\n"


class HttpsProxy:
    """The program behind the HTTPS address. The running server keeps it up; anyone may ask how."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._log = Sessions(home).folder / "https" / "log"
        self._lock = self._log.with_name("running.lock")
        self._ended = self._log.with_name("ended")

    async def keep_up(self, agent: Agent, upstream: str) -> None:
        """Run what `[https]` asks for, and follow its changes, until cancelled."""

        def wanted() -> _Program | None:
            members = (self._home.of_member(x.name) for x in read_roster(self._home).members)
            return _program_for(agent.config.current().https, upstream, [self._home, *members])

        lock = Sessions(self._home).file("https", self._lock.name)
        async with AsyncFileLock(lock, poll_interval=LOOK_SECONDS):
            while True:
                program, ended = wanted(), None
                running = asyncio.create_task(self._run(program))
                try:
                    while wanted() == program:
                        await asyncio.sleep(LOOK_SECONDS)
                        if program and running.done():
                            ended = ended or time.monotonic()
                            if time.monotonic() > ended + _RETRY_SECONDS:
                                break
                finally:
                    running.cancel()
                    await asyncio.wait([running])

    def is_kept_up(self) -> bool:
        """Whether a server is running on this home."""
        if not self._lock.exists():
            return False
        with suppress(Timeout), FileLock(self._lock, timeout=0):
            return False
        return True

    def has_ended_since(self, moment: float) -> bool:
        """Whether the program has given up by itself, as when its port is taken."""
        return self._ended.exists() and self._ended.stat().st_mtime > moment

    def problem(self, settings: HttpsSettings) -> str | None:
        """Why the address does not answer, or None if it does."""
        if not self.is_kept_up():
            return "It answers while `everthread serve` runs."
        context = tls_context()
        if settings.own_ca:  # Only the owner's devices trust it, and nothing secret is sent.
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        try:
            with urlopen(f"{settings.url}/healthz", timeout=_ANSWER_SECONDS, context=context):
                return None
        except OSError as error:
            cause = one_line(getattr(error, "reason", error))
            return f"It does not answer from here ({cause}). {self._last_words()}".strip()

    def checks(self, settings: HttpsSettings) -> Iterator[Check]:
        if not (problem := self.problem(settings)):
            yield Check("https", "ok", f"{settings.url} answers, through {settings.via}")
        else:
            yield Check(
                "https", "fault" if self.is_kept_up() else "note", f"{settings.url}: {problem}"
            )

    async def _run(self, program: _Program | None) -> None:
        if not program:
            return
        is_posix = os.name == "posix"
        words = ("sh", "-c", program.as_script()) if is_posix else program.words
        if program.words[0] == "ssh":  # It passes its input on, to the script at the other end.
            words = program.words
        with self._log.open("ab") as output:
            output.truncate(0)
            try:
                process = await asyncio.create_subprocess_exec(
                    *words,
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except OSError as error:
                log.warning("The HTTPS address is down: %s", error)
                return
            assert process.stdin
            if program.reads and not is_posix:
                process.stdin.write(program.reads.encode())
                process.stdin.close()
            try:
                while process.returncode is None:
                    await asyncio.sleep(LOOK_SECONDS)
                    if self._log.stat().st_size > _LOG_BYTES:
                        output.truncate(0)
                self._ended.touch()
                log.warning("The HTTPS address is down, and is tried again. %s", self._last_words())
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
                process.stdin.close()
                await process.wait()

    def _last_words(self) -> str:
        with suppress(FileNotFoundError):
            if lines := self._log.read_text(encoding="utf-8", errors="replace").strip():
                return f"Its program said: {one_line(' '.join(lines.splitlines()[-2:]), 600)}"
        return ""


def _program_for(settings: HttpsSettings, upstream: str, homes: list[Home]) -> _Program | None:
    match settings.via:
        case "tailscale":
            return _Program(
                ("tailscale", "serve", f"--https={settings.port}", f"http://{upstream}")
            )
        case "caddy":
            return _caddy(settings, upstream, homes)
        case "ssh":
            there = f"127.0.0.1:{settings.tunnel_port}"
            script = _caddy(settings, there, homes).as_script()
            words = ["ssh", "-T", *(f"-o{each}" for each in _SSH_OPTIONS)]
            words += ["-R", f"{there}:{upstream}", "--", str(settings.server)]
            command = "cat" if settings.tunnel_only else shlex.join(["sh", "-c", script])
            return _Program((*words, command))
    return None


def _caddy(settings: HttpsSettings, upstream: str, homes: list[Home]) -> _Program:
    """A Caddy of our own, which leaves any other on the machine and the system's trust alone."""
    names = [str(settings.host)]
    if settings.apps_url:
        names += [name for home in homes for name in apps_hosts_of(f"apps.{settings.host}", home)]
    interface = "127.0.0.1" if f".{settings.host}".endswith(".localhost") else ""
    proxy = {"handler": "reverse_proxy", "upstreams": [{"dial": upstream}]}
    server = {
        "listen": [f"{interface}:{settings.port}"],
        "protocols": ["h1", "h2"],
        "automatic_https": {"disable_redirects": True},
        "routes": [{"match": [{"host": names}], "handle": [proxy]}],
    }
    apps: dict[str, Any] = {
        "http": {"https_port": settings.port, "servers": {"everthread": server}},
        "pki": {"certificate_authorities": {"local": {"install_trust": False}}},
    }
    if settings.own_ca:
        apps["tls"] = {"automation": {"policies": [{"issuers": [{"module": "internal"}]}]}}
    # An error's line holds the request's address, which may be the sign-in link.
    logs = {"default": {"level": "WARN", "exclude": ["http.log", "http.handlers"]}}
    admin = {"disabled": True, "config": {"persist": False}}
    config = {"admin": admin, "logging": {"logs": logs}, "apps": apps}
    return _Program(("caddy", "run", "--config", "-"), json.dumps(config))
