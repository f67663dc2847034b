"""One long conversation, held by Everthread or by a stock LangGraph agent."""

import json
import sqlite3
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from everthread.agent import Agent, Failed, Recalled
from everthread.config.editing import update_settings
from everthread.config.paths import Home
from everthread.models.encoders import Embedder
from everthread.models.onnx_model import Floats

from .provider import provider


@dataclass
class Talk:
    messages: list[str]
    replies: list[str]


@dataclass
class Run:
    cpu: list[float] = field(default_factory=list)
    """CPU seconds of each turn without recall, background work included."""
    recall_cpu: list[float] = field(default_factory=list)
    indexing_cpu: list[float] = field(default_factory=list)
    """Spent on the turn's vectors and names after it has ended."""
    wall: list[float] = field(default_factory=list)
    disk: dict[int, int] = field(default_factory=dict)
    requests: list[tuple[int, int]] = field(default_factory=list)


def texts_in(folder: Path) -> list[str]:
    """The messages of the histories in a folder of JSON Lines files."""
    files = [path for path in sorted(folder.glob("*.jsonl")) if ".questions" not in path.name]
    lines = (line for path in files for line in path.read_text(encoding="utf-8").splitlines())
    return [json.loads(line)["text"] for line in lines]


def settings_for(url: str) -> dict[str, Any]:
    return {
        "model.name": "scripted",
        "model.base_url": url,
        # Recall's time is set aside. One arm fills the same budget, and the run ends sooner.
        "recall.effort": "fast",
        "recall.arms": ["keyword"],
        # The run holds months of talk in one day.
        "memory.background_tokens_per_day": 10**9,
    }


def everthread(talk: Talk, turns: int) -> Run:
    run = Run()
    with (
        provider(talk.replies) as (url, run.requests),
        tempfile.TemporaryDirectory() as folder,
    ):
        update_settings(Home(Path(folder)), settings_for(url))
        messages, vectors = cycle(talk.messages), dict[tuple[str, str], Floats]()
        for end in sorted({min(1_000, turns), max(turns // 2, min(1_000, turns)), turns}):
            # Closed between stages, so that write-ahead logs are folded in before it is weighed.
            with Agent.open(folder) as agent:
                remember_vectors(agent.memory.search.embedder, vectors)
                agent.memory.indexer.catch_up()  # Opens Chroma, which is then kept up to date.
                converse(agent, list(islice(messages, end - len(run.cpu))), run)
                agent.work()
            run.disk[end] = _bytes_in(folder)
    return run


def converse(agent: Agent, messages: list[str], run: Run) -> None:
    plan, recall_began = agent.memory.search.plan, 0.0

    def timed_plan(*arguments: Any, **options: Any) -> Any:
        nonlocal recall_began
        recall_began = time.process_time()
        return plan(*arguments, **options)

    agent.memory.search.plan = timed_plan
    for number, message in enumerate(messages):
        cpu, wall = time.process_time(), time.perf_counter()
        for event in agent.stream(message):
            if isinstance(event, Recalled):
                run.recall_cpu.append(time.process_time() - recall_began)
            elif isinstance(event, Failed):
                raise event.error
        run.cpu.append(time.process_time() - cpu - run.recall_cpu[-1])
        cpu = time.process_time()
        agent.memory.upkeep.wait()  # An owner takes longer than this to read the reply.
        run.indexing_cpu.append(time.process_time() - cpu)
        if len(run.cpu) % 500 == 0:
            print(f"turn {len(run.cpu)}", file=sys.stderr)
        if number > 1:  # The first turns of a process load libraries and models.
            run.wall.append(time.perf_counter() - wall)
    agent.memory.search.plan = plan


def remember_vectors(embedder: Embedder, known: dict[tuple[str, str], Floats]) -> None:
    """The talk repeats, and embedding it again would be most of the run's time."""
    embed, embed_query = embedder.embed, embedder.embed_query

    def texts_once(texts: Sequence[str]) -> Floats:
        if new := [text for text in texts if ("text", text) not in known]:
            known.update(zip((("text", text) for text in new), embed(new), strict=True))
        return np.stack([known["text", text] for text in texts])

    def query_once(text: str) -> Floats:
        if ("query", text) not in known:
            known["query", text] = embed_query(text)
        return known["query", text]

    embedder.embed, embedder.embed_query = texts_once, query_once


def stock(talk: Talk, turns: int) -> Run:
    run = Run()
    with provider(talk.replies) as (url, run.requests), tempfile.TemporaryDirectory() as folder:
        model = ChatOpenAI(model="scripted", base_url=url, api_key="none")
        graph = StateGraph(MessagesState).add_edge(START, "model")
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        with closing(sqlite3.connect(Path(folder) / "stock.db", check_same_thread=False)) as db:
            agent = graph.compile(SqliteSaver(db))
            for message in islice(cycle(talk.messages), turns):
                cpu = time.process_time()
                agent.invoke(
                    {"messages": [("user", message)]}, {"configurable": {"thread_id": "1"}}
                )
                run.cpu.append(time.process_time() - cpu)
        run.disk[turns] = _bytes_in(folder)
    return run


def _bytes_in(folder: str) -> int:
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
