"""Shows what the agent says unasked, such as a reminder, while the terminal waits for input."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from prompt_toolkit.patch_stdout import patch_stdout

from ..agent import Agent
from ..record.runs.reports import report_of
from ..record.runs.run import TO_OWNER
from .download_bar import download_bar
from .output import show

_POLL_SECONDS = 1.0


class News:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._seen = agent, agent.threads.newest_id()
        self._shown_until: dict[int | None, int] = {}
        self._shown_reports: set[int | None] = set()

    def pass_over(self, run_ids: Iterable[int]) -> None:
        """What these runs have said so far has been shown. What they say later is news."""
        for run in map(self._agent.runs.get, run_ids):
            self._shown_until[run.id] = self._agent.threads.newest_id()
            with self._agent.memory.record.read() as db:
                self._shown_reports.add(run.reply_id and report_of(db, run.reply_id))

    @contextmanager
    def shown(self, thread: str) -> Iterator[None]:
        done = threading.Event()

        def follow() -> None:
            while not done.wait(_POLL_SECONDS):
                self._show(thread)

        with download_bar.giving_way(), patch_stdout():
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
            is_new = self._seen > self._shown_until.get(said.run_id, 0)
            if is_for_here and is_new and self._seen not in self._shown_reports:
                waits = "\n/approvals shows what waits." * bool(self._agent.approvals.pending())
                show(f"{said.text}{waits}")
