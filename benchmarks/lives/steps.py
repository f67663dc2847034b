"""The steps that use the agent. Only the first changes its home; the others work on copies."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from everthread.agent import Agent, Incoming, Terms
from everthread.tools.tool import Tool

from .life import Life, Question, add_line, read_lines
from .proxy import WAIT_SECONDS, Proxy
from .recording import plain
from .shown import Memories

_TRIES = 3
_ELSEWHERE = ("MODEL", "FAST_MODEL", "DEEP_MODEL", "DATABASE", "CHROMA", "NEO4J", "MAIL")
_SHORT_WINDOW = {
    "MEMORY__COMPRESS_AFTER_TOKENS": "1800",
    "MEMORY__RECENT_TOKENS": "200",
    "MEMORY__REFLECT_AFTER_TOKENS": "100",
    "SHELF__DRAFTS": "false",
}
_NAMESAKES = (
    "My new neighbour Katherine Novak keeps bees behind the garages.",
    "I bought a jar of honey from Katharine Novak next door.",
)
_PARCELS = ("AB123", "CD456", "EF789")


def track_parcel(number: str) -> str:
    """Say where a parcel is."""
    return f"Parcel {number} is at the depot, and goes out tomorrow."


class Run:
    """One life in one folder, which holds the agent's home and what each step has found."""

    def __init__(self, life: Life, folder: Path, proxy: Proxy) -> None:
        self.life, self.folder, self.proxy, self.home = life, folder, proxy, folder / "home"

    @contextmanager
    def settings(self, **more: str) -> Iterator[None]:
        """Point every tier at the proxy, and keep the run off the owner's own servers."""
        ours = {
            "MODEL__NAME": "life",
            "MODEL__BASE_URL": self.proxy.url,
            "MODEL__TIMEOUT_SECONDS": str(WAIT_SECONDS),
            "MODEL__RETRIES": "0",
            "TIMEZONE": "UTC",
            "BACKUP__ENABLED": "false",
            **more,
        }
        dropped = ("OPENAI_", *(f"EVERTHREAD_{name}" for name in _ELSEWHERE))
        kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        kept |= {f"EVERTHREAD_{name}": value for name, value in ours.items()}
        with patch.dict(os.environ, kept, clear=True):
            yield

    def history(self, parts: int) -> None:
        """Take the history in, oldest part first, with all background work and a night for each."""
        progress = self.folder / "parts.jsonl"
        with self.settings(), Agent.open(self.home, background=False) as agent:
            for part in range(len(read_lines(progress)) + 1, parts + 1):
                self._import(agent, "history", self.life.through(part, parts))
                try:
                    agent.night.run()
                finally:
                    self.proxy.check()
                self._work(agent)
                add_line(progress, {"part": part, "of": parts})

    def prompts(self) -> None:
        """Give a cause to each prompt that a history alone does not reach."""
        thread = self.life.messages[-1]["thread"]
        with self.settings(**_SHORT_WINDOW), self._copy() as agent:
            try:
                agent.shelf.topics.slice(thread)
                agent.shelf.topics.draft(thread)
                agent.add_tool(track_parcel, risk="read")
                terms = Terms(tools=["track_parcel"])
                for number in _PARCELS:
                    agent.ask(Incoming(f"Track my parcel {number}.", terms=terms), "parcels")
                agent.ask(Incoming("What did we last talk about?", terms=Terms(tools=[])), thread)
                self._work(agent)
                agent.night.think()
                time = self.life.messages[-1]["time"]
                said = [
                    {"id": f"n{n}", "time": time, "speaker": "user", "text": text}
                    for n, text in enumerate(_NAMESAKES)
                ]
                self._import(agent, "neighbours", said)
            finally:
                self.proxy.check()

    def questions(self, results: Path, at_once: int) -> None:
        """Ask those that `results` does not have yet."""
        done = {each["id"] for each in read_lines(results)}
        left = [each for each in self.life.questions if each.id not in done]
        shares = [left[n::at_once] for n in range(min(at_once, len(left)))]
        with self.settings(), ThreadPoolExecutor(at_once) as pool:
            list(pool.map(lambda share: self._ask(share, results), shares))

    def _ask(self, questions: list[Question], results: Path) -> None:
        with self._copy() as agent:
            memories, previous = Memories(agent), None
            terms = Terms(tools=[each.name for each in agent.tools() if _only_recalls(each)])
            for each in questions:
                # It takes the place of the last, so the thread is empty and no reply is recalled.
                asked = Incoming(each.question, terms=terms, replaces=previous, confirmed=True)
                try:
                    reply = agent.ask(asked, "asking")
                finally:
                    self.proxy.check()
                previous = reply.message_id
                request = self.proxy.first_requests[plain(each.question)]
                seen = {
                    "carried": memories.carried_by(request),
                    "secrets": self.life.secrets_in(request, each),
                }
                add_line(results, {"id": each.id, "reply": reply.text, **seen})

    @contextmanager
    def _copy(self) -> Iterator[Agent]:
        with tempfile.TemporaryDirectory() as folder:
            home = shutil.copytree(self.home, Path(folder) / "home")
            with Agent.open(home, background=False) as agent:
                yield agent

    def _import(self, agent: Agent, name: str, messages: list[dict[str, Any]]) -> None:
        path = self.folder / f"{name}.jsonl"
        path.write_text("\n".join(map(json.dumps, messages)), encoding="utf-8")
        agent.memory.import_file(path, extract=True)
        self._work(agent)

    def _work(self, agent: Agent) -> None:
        for _ in range(_TRIES):
            agent.memory.jobs.retry_now()
            agent.work()
            self.proxy.check()
            if not any(job.error for job in agent.memory.jobs.all()):
                break
        for job in agent.memory.jobs.all():
            if job.error:
                print(f"The job {job.key} did not finish: {job.error}", file=sys.stderr)


def _only_recalls(tool: Tool) -> bool:
    return tool.risk == "read" and tool.name.startswith(("memory_", "commitment"))
