"""Hindsight, with no LLM, on the PostgreSQL server (with pgvector) that the environment names."""

import asyncio
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from .data import History
from .peers import EMBEDDER, RERANKER, texts_of


class Hindsight:
    def __init__(self, runner: asyncio.Runner, engine: Any, context: Any) -> None:
        self._run, self._engine = runner.run, engine
        self._bank = {"bank_id": uuid.uuid4().hex, "request_context": context}

    def store(self, history: History) -> None:
        times = {each["id"]: datetime.fromisoformat(each["time"]) for each in history.messages}
        contents = [
            {"content": text, "event_date": times[key], "document_id": key}
            for key, text in texts_of(history).items()
        ]
        self._run(self._engine.retain_batch_async(contents=contents, **self._bank))

    def recall(self, question: str, now: datetime, depth: int | None = None) -> list[str]:
        # It counts its results in tokens, and a long reply has a thousand.
        room = {"max_tokens": depth * 1_000} if depth else {}
        found = self._run(
            self._engine.recall_async(query=question, question_date=now, **room, **self._bank)
        )
        return [each.document_id for each in found.results]

    def cpu_seconds(self) -> float:
        """Its own, and that of any PostgreSQL on this machine."""
        import psutil

        processes = (each.info for each in psutil.process_iter(["name", "cpu_times"]))
        server = (each["cpu_times"] for each in processes if each["name"] == "postgres")
        return time.process_time() + sum(sum(times[:4]) for times in server if times)


@contextmanager
def hindsight(folder: Path) -> Iterator[Hindsight]:
    os.environ.update(
        HINDSIGHT_API_LLM_PROVIDER="none",
        HINDSIGHT_API_EMBEDDINGS_LOCAL_MODEL=EMBEDDER,
        HINDSIGHT_API_RERANKER_LOCAL_MODEL=RERANKER,
    )
    from hindsight_api import MemoryEngine, RequestContext

    with asyncio.Runner() as runner:
        engine = MemoryEngine()
        runner.run(engine.initialize())
        try:
            yield Hindsight(runner, engine, RequestContext())
        finally:
            runner.run(engine.close())
