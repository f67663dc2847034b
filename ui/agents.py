"""The served agent, and the forked ones that visitors switch to."""

import threading

from ..agent import Agent
from ..agent.forks import fork_names
from .live.hub import Hub
from .live.logs import Logbook


class Agents:
    def __init__(self, served: Agent) -> None:
        self.served, self.logbook = served, Logbook()
        self._first = Hub(served, self.logbook)
        self._others: dict[str, Hub] = {}
        self._opening = threading.Lock()

    def names(self) -> list[str]:
        """The other agents. A forked agent that is served by itself offers none."""
        return [] if self.served.home.parent else fork_names(self.served.home)

    def get(self, name: str | None) -> Agent:
        return self.hub(name).agent

    def hub(self, name: str | None) -> Hub:
        if not name or self.served.home.parent:
            return self._first
        with self._opening:
            if name in self._others and not self._others[name].agent.home.root.exists():
                self._others.pop(name).agent.close()
            if name not in self._others:
                agent = Agent.open(self.served.home.root, agent=name)
                self._others[name] = Hub(agent, self.logbook)
            return self._others[name]

    def notice_erasures(self) -> None:
        """The agents share one logbook."""
        for hub in (self._first, *self._others.values()):
            hub.stamp()

    def close(self) -> None:
        self._first.close()
        with self._opening:
            while self._others:
                self._others.popitem()[1].agent.close()
