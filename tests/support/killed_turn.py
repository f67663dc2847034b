"""Runs one turn in home after home, each time killed at a later step, until one is not killed.

A step is the moment before or after a commit to the record, or a tool's side effect.
"""

import itertools
import os
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

from everthread.agent import Agent, Incoming
from everthread.record.database import Record

MESSAGE = Incoming("Do all three", key="update 1")


def give_tools(agent, step=lambda: None):
    def act(name: str) -> str:
        with (agent.home.root / "effects").open("a") as file:
            file.write(f"{name}\n")
        step()
        return f"{name} is done"

    agent.add_tool(act, "contained")


def run(home, fatal_step):
    steps, write = itertools.count(), Record.write

    def step():
        if next(steps) == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    @contextmanager
    def watched(self, **options):
        with write(self, **options) as db:
            yield db
            step()
        step()

    agent = Agent.open(home, background=False)
    agent.memory.upkeep.index_soon = lambda ids: None
    give_tools(agent, step)
    Record.write = watched
    agent.ask(MESSAGE)
    os._exit(0)


if __name__ == "__main__":
    # Imported once, and shared by every fork.
    import alembic.command  # noqa: F401

    import everthread.graphs.turn
    import everthread.models.remote  # noqa: F401

    folder, stride = Path(sys.argv[1]), int(sys.argv[2])
    for number in itertools.count(0, stride):
        if not (child := os.fork()):
            run(folder / f"{number:03}", number)
        if not os.WIFSIGNALED(status := os.waitpid(child, 0)[1]):
            sys.exit(os.WEXITSTATUS(status))
