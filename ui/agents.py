"""The served agent, and the forked ones that visitors switch to."""

import threading

from ..agent import Agent
from ..agent.forks import fork_names


class Agents:
    def __init__(self, served: Agent) -> None:
        self.served = served
        self._others: dict[str, Agent] = {}
        self._opening = threading.Lock()

    def names(self) -> list[str]:
        """The other agents. A forked agent that is served by itself offers none."""
        return [] if self.served.home.parent else fork_names(self.served.home)

    def get(self, name: str | None) -> Agent:
        if not name or self.served.home.parent:
            return self.served
        with self._opening:
            if name in self._others and not self._others[name].home.root.exists():
                self._others.pop(name).close()
            if name not in self._others:
                self._others[name] = Agent.open(self.served.home.root, agent=name)
            return self._others[name]

    def close(self) -> None:
        with self._opening:
            while self._others:
                self._others.popitem()[1].close()
