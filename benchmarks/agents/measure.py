"""Asks the agents the same questions in turn. `__main__` runs it inside the namespace."""

import ctypes
import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from typing import Any

import httpx
import psutil
from scripted import ScriptedModel

from everthread.models.tokens import count_tokens

from ..recall.data import history_at
from ..recall.report import table
from .agents import AGENTS, Contender, Everthread

_REPLY = "That is noted, and I will keep it in mind."
_PATIENCE_SECONDS = 600
_QUIET_SECONDS, _QUIET_SHARE, _LONGEST_SETTLING_SECONDS = 0.3, 0.05, 30

Figures = dict[str, list[float]]
"""Each row's samples for one agent."""

ROWS: dict[str, Callable[[list[float]], float]] = {
    "message to request, ms": median,
    "message to request, CPU ms": median,
    "message to request, slowest, ms": max,
    "whole turn and what follows, CPU ms": mean,
    "server after its first turn, MB": max,
    "server after its last turn, MB": max,
    "one cold message, s": median,
    "one cold message, CPU s": median,
    "rules and tool schemas, tokens": max,
    "tools offered": max,
}


@dataclass(frozen=True)
class Arrival:
    request: dict[str, Any]
    clock: float
    cpu: float


class Model:
    """The loopback model. It notes when the request for a question arrives."""

    def __init__(self) -> None:
        server = ScriptedModel(keep_requests=False)
        server.default["chat"], self.url = self._answer, server.url
        self.expect("")

    def expect(self, question: str, cpu: Callable[[], float] = float) -> None:
        self._question, self._cpu, self._arrival = question, cpu, None

    def arrival(self, agent: Contender) -> Arrival:
        if not self._arrival:
            raise agent.failure("the question did not reach the model")
        return self._arrival

    def _answer(self, request: dict[str, Any]) -> str:
        arrival = Arrival(request, time.perf_counter(), self._cpu())
        # A request for a title holds the question too, but no tools.
        holds_it = json.dumps(self._question)[1:-1] in json.dumps(request["messages"])
        if holds_it and request.get("tools"):
            self._arrival = self._arrival or arrival
        return _REPLY


class Server:
    """An agent's server, with all of its child processes."""

    def __init__(self, agent: Contender, process: psutil.Process) -> None:
        self.agent, self._process, self._family = agent, process, [process]
        address = f"http://127.0.0.1:{agent.port}/v1"
        self._client = httpx.Client(base_url=address, timeout=_PATIENCE_SECONDS)

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline and self._process.status() != psutil.STATUS_ZOMBIE:
            with suppress(httpx.TransportError, FileNotFoundError):
                if self._client.get("/models", headers=self.agent.headers()).is_success:
                    return
            time.sleep(0.5)
        raise self.agent.failure("the server did not start")

    def ask(self, question: str) -> None:
        body = {"messages": [{"role": "user", "content": question}], **self.agent.fields()}
        answer = self._client.post("/chat/completions", json=body, headers=self.agent.headers())
        if _REPLY not in answer.text:
            raise self.agent.failure(f"it answered {answer.text[:300]}")

    def settle(self) -> None:
        """Wait for its background work, which would slow the next agent's turn."""
        deadline, before = time.monotonic() + _LONGEST_SETTLING_SECONDS, -1.0
        while self.cpu() - before > _QUIET_SECONDS * _QUIET_SHARE and time.monotonic() < deadline:
            before = self.cpu()
            time.sleep(_QUIET_SECONDS)
            self._family = [self._process, *self._process.children(recursive=True)]

    def cpu(self) -> float:
        return self._total(_cpu_seconds)

    def megabytes(self) -> float:
        return self._total(lambda process: process.memory_info().rss / 1e6)

    def _total(self, read: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        for process in self._family:
            with suppress(psutil.NoSuchProcess, OSError):
                total += read(process)
        return total


def _cpu_seconds(process: psutil.Process) -> float:
    """Its own time by its CPU clock, which is finer than psutil's, and its ended children's."""
    clock, times = ctypes.c_int(), process.cpu_times()
    if ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock)):
        raise psutil.NoSuchProcess(process.pid)
    return time.clock_gettime(clock.value) + times.children_user + times.children_system


@contextmanager
def served(agent: Contender) -> Iterator[Server]:
    process = psutil.Process(agent.start(agent.serving()).pid)
    try:
        yield Server(agent, process)
    finally:
        family = [process, *process.children(recursive=True)]
        for each in family:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        psutil.wait_procs(family, timeout=5)


def ask_cold(agent: Contender, model: Model, question: str, figures: Figures) -> None:
    model.expect(question)
    clock, cpu = time.perf_counter(), sum(os.times()[2:4])
    agent.run(agent.asking(question))
    figures["one cold message, s"].append(time.perf_counter() - clock)
    figures["one cold message, CPU s"].append(sum(os.times()[2:4]) - cpu)
    model.arrival(agent)


def weigh_rules(agent: Contender, model: Model, question: str, figures: Figures) -> None:
    """The system messages and the tools of a home's first request."""
    ask_cold(agent, model, question, defaultdict(list))
    request = model.arrival(agent).request
    rules = [each for each in request["messages"] if each["role"] in ("system", "developer")]
    text = json.dumps([rules, request["tools"]], ensure_ascii=False, separators=(",", ":"))
    figures["rules and tool schemas, tokens"].append(count_tokens(text))
    figures["tools offered"].append(len(request["tools"]))


def ask_warm(server: Server, model: Model, question: str, figures: Figures) -> None:
    model.expect(question, server.cpu)
    cpu, clock = server.cpu(), time.perf_counter()
    server.ask(question)
    arrival = model.arrival(server.agent)
    server.settle()
    figures["server after its last turn, MB"] = [server.megabytes()]
    if not figures["server after its first turn, MB"]:  # It loads libraries, so it is not timed.
        figures["server after its first turn, MB"] = [server.megabytes()]
        return
    for row in ("message to request, ms", "message to request, slowest, ms"):
        figures[row].append((arrival.clock - clock) * 1e3)
    figures["message to request, CPU ms"].append((arrival.cpu - cpu) * 1e3)
    figures["whole turn and what follows, CPU ms"].append((server.cpu() - cpu) * 1e3)


def measure(chat: str, programs: dict[str, list[str]], cold: int) -> dict[Contender, Figures]:
    model, scratch = Model(), Path.home()
    first, *questions = [each.text for each in history_at(Path(chat)).questions]
    results: dict[Contender, Figures] = {}
    for name, program in programs.items():
        print(f"Setting up {name}.", file=sys.stderr)
        agent = AGENTS[name](program, scratch / name, model.url)
        figures = results[agent] = defaultdict(list)
        if isinstance(agent, Everthread):
            equipped = Everthread(program, scratch / "equipped", model.url)
            equipped.set_up_every_ability()
            weigh_rules(equipped, model, first, figures)
            agent.run(["import", chat])
            ask_cold(agent, model, first, defaultdict(list))
        else:
            weigh_rules(agent, model, first, figures)
    print("Cold messages.", file=sys.stderr)
    for question in questions[:cold]:
        for agent, figures in results.items():
            ask_cold(agent, model, question, figures)
    print("Messages to the servers.", file=sys.stderr)
    with ExitStack() as held:
        servers = [held.enter_context(served(agent)) for agent in results]
        for server in servers:
            server.wait_until_ready()
            server.settle()
        for question in questions[cold:]:
            for server in servers:
                ask_warm(server, model, question, results[server.agent])
    return results


def report(results: dict[Contender, Figures]) -> str:
    titles, rows = [agent.title for agent in results], []
    for name, summary in ROWS.items():
        if all(figures[name] for figures in results.values()):
            first, *others = values = [summary(figures[name]) for figures in results.values()]
            cells = [f"{value:,.{2 if name.endswith(' s') else 0}f}" for value in values]
            rows.append([name, *cells, *(f"{first / other:.2f}×" for other in others)])
    return table(["", *titles, *(f"against {title}" for title in titles[1:])], rows)


if __name__ == "__main__":
    print(report(measure(**json.loads(sys.argv[1]))))
