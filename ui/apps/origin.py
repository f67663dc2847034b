"""Where an agent's apps live, and how the owner's sign-in carries over.

Browsers share cookies between the ports of one host, so another port would not be enough.
"""

import hashlib
from urllib.parse import urlencode, urlsplit

from starlette.datastructures import URL

from ...agent import Agent, EverthreadError
from ..access import Keys

ENTRANCE = "/.enter"
TICKET_SECONDS = 60
PASS_SECONDS = 7 * 24 * 3600

_OF_THE_TOKEN = "bearer"
"""The session of programs, which send the token and never sign out."""
_LOCAL = "apps.localhost"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Origins(Keys):
    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._url = agent.settings.sandbox.apps_url
        self.host = (self._url and urlsplit(self._url).hostname) or _LOCAL

    def covers(self, host: str) -> bool:
        return f".{host}".endswith(f".{self.host}")

    def host_of(self, fork: str | None) -> str:
        """Each forked agent has its own, so that no agent's apps read another's."""
        return (
            f"{hashlib.sha256(fork.encode()).hexdigest()[:12]}.{self.host}" if fork else self.host
        )

    def entrance(self, dashboard: URL, fork: str | None, path: str, cookie: str) -> str:
        """An address that signs the browser in to the apps, if it is opened soon."""
        if not self._url and dashboard.hostname not in _LOOPBACK:
            raise EverthreadError(
                "Apps need a host name of their own. Point one at this server and set "
                "sandbox.apps_url, or reach the dashboard through an SSH tunnel."
            )
        base, host = URL(self._url) if self._url else dashboard, self.host_of(fork)
        session = self.session_of(cookie) or self.sessions.begin(_OF_THE_TOKEN)
        ticket = self.issue(f"ticket {host}", TICKET_SECONDS, session)
        query = urlencode({"ticket": ticket, "to": path})
        return str(base.replace(hostname=host, path=ENTRANCE, query=query))

    def frames(self) -> list[str]:
        scheme = urlsplit(self._url).scheme if self._url else "http"
        return [f"{scheme}://{self.host}:*", f"{scheme}://*.{self.host}:*"]
