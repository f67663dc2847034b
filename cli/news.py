"""Shows what the agent says unasked, such as a reminder, while the terminal waits for input."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from prompt_toolkit.patch_stdout import patch_stdout

from ..agent import Agent
from ..memory.runs.run import TO_OWNER
from .output import show

_POLL_SECONDS = 1.0


class News:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._seen = agent, agent.threads.newest_id()
        self.own_runs: set[str] = set()
        """Their replies have been shown already."""

    @contextmanager
    def shown(self, thread: str) -> Iterator[None]:
        done = threading.Event()

        def follow() -> None:
            while not done.wait(_POLL_SECONDS):
                self._show(thread)

        with patch_stdout():
            (follower := threading.Thread(target=follow, daemon=True)).start()
            try:
                yield
            finally:
                done.set()
                follower.join()

    def _show(self, thread: str) -> None:
        for said in self._agent.threads.replies_after(self._seen):
            self._seen = int(said.id)
            is_for_here = said.thread == thread or said.channel == TO_OWNER
            if is_for_here and str(said.run_id) not in self.own_runs:
                waits = "\n/approvals shows what waits." * bool(self._agent.approvals.pending())
                show(f"{said.text}{waits}")
