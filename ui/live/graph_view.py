"""The topology, lit by the thread's latest turn, and that turn's steps."""

import json
from typing import Any

from ...agent import Step, Update
from ...agent.inspection import Stamp
from ..drawing.topology import lay_out
from ..markup import Markup, code, render
from .feed import View
from .hub import Hub

_STATE_CHARS = 6_000


def state_html(state: Any) -> Markup:
    """One key a line."""
    lines = (
        f"{json.dumps(key)}: {json.dumps(value, ensure_ascii=False, default=str)[:_STATE_CHARS]}"
        for key, value in state.items()
    )
    return code(",\n".join(lines), "json")


class GraphView(View):
    def __init__(self, hub: Hub, thread: str) -> None:
        super().__init__(hub, thread)
        self._picture = lay_out(self.agent.inspection.topology())
        self._running: set[int] = set()

    def concerns(self, update: Update) -> bool:
        return super().concerns(update) and isinstance(update.event, Step)

    def load(self, stamp: Stamp) -> dict[str, Any]:
        runs = self.agent.runs.all(active=True)
        self._running = {run.id for run in runs if run.status == "running"}
        return {}

    def draw(self) -> dict[str, Any]:
        turn = next(reversed(self.hub.turns(self.thread)), None)
        steps = list(turn.steps) if turn else []
        running = turn.running if turn and turn.run_id in self._running else set()
        return {
            "picture": render(
                "topology",
                picture=self._picture,
                name=self.agent.settings.topology,
                running=running,
                done={step.path for step in steps},
            ),
            "steps": render(
                "steps",
                turn=turn,
                thread=self.thread,
                steps=steps,
                longest=max((step.seconds for step in steps), default=0) or 1,
                state_html=state_html,
            ),
        }
