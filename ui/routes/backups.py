"""The button that makes a backup now."""

from fastapi import FastAPI

from ...agent import Agent
from ..visiting import Done, Visited


def add(app: FastAPI, agent: Agent) -> None:
    @app.post("/ui/backups")
    def back_up(visited: Visited) -> Done:
        before = visited.backups.all()
        is_new = visited.backups.make() not in before
        return Done("Backed up." if is_new else "Nothing has changed since the last backup.")
