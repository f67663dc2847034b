"""Turn 10,000 against turn 100, reflector included: `python -m benchmarks.turns.aged FOLDER`

Two threads take turns, so that a busy machine slows both alike. The long one's middle is written
straight into the record: its messages, runs and closing checkpoints. The product's own jobs then
index, observe and reflect on it.
"""

import argparse
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import cycle, islice
from pathlib import Path
from statistics import mean

from sqlalchemy import func, select

from everthread.agent import Agent, Terms
from everthread.checkpoints.store import Checkpoints
from everthread.config.editing import update_settings
from everthread.config.paths import Home
from everthread.memory.observations.writers import OBSERVE_JOB
from everthread.models.onnx_model import Floats
from everthread.record import threads
from everthread.record.runs import ledger
from everthread.record.runs.tables import turn_runs
from everthread.record.schema import log_parts
from everthread.record.storing import Draft

from .provider import provider
from .runs import Run, converse, remember_vectors, settings_for, texts_in

_YOUNG, _WARMING, _WRITTEN_AT_ONCE = 100, 20, 100


class Conversation:
    def __init__(self, agent: Agent, texts: list[str]) -> None:
        self._agent, self._messages = agent, cycle(texts[::2])
        self._replies = cycle(texts[1::2])

    def turn(self) -> float:
        """The CPU seconds of one turn and all the work that follows it, without recall."""
        run, began = Run(), time.process_time()
        converse(self._agent, [next(self._messages)], run)
        self._agent.work()
        return time.process_time() - began - run.recall_cpu[0]

    def write_turns(self, count: int) -> None:
        memory, now = self._agent.memory, datetime.now(UTC)
        thread = memory.threads.ensure(threads.MAIN)
        drafts = []
        for message in islice(self._messages, count):
            drafts.append(Draft("message", message, "owner", now, role="user", speaker="user"))
            reply = next(self._replies)
            drafts.append(
                Draft("message", reply, "agent", now, role="assistant", speaker="assistant")
            )
        with memory.record.write() as db:
            ids = threads.append(db, thread.id, drafts)
            run = {"thread_id": thread.id, "status": "done", "terms": ledger.stored(Terms())}
            pairs = zip(ids[::2], ids[1::2], strict=True)
            rows = [{"id": message, "reply_id": reply} for message, reply in pairs]
            db.execute(turn_runs.insert().values(**run, restarts=0, started=now), rows)
        checkpoints = Checkpoints(self._agent.home.checkpoints)
        for reply in ids[1::2]:
            checkpoints.close_continuation(reply, [thread.head_id or 0], {})
        checkpoints.close()
        memory.jobs.enqueue(OBSERVE_JOB, thread=thread.id)
        self._agent.work()

    def reflections(self) -> int:
        with self._agent.memory.record.read() as db:
            return db.scalar(select(func.max(log_parts.c.generation))) or 0


def compare(texts: list[str], turns: int, old_for_one_young: int) -> None:
    vectors: dict[tuple[str, str], Floats] = {}
    with ExitStack() as held:

        def conversation() -> Conversation:
            url, _ = held.enter_context(provider(texts[1::2], observer_seconds=0))
            folder = held.enter_context(tempfile.TemporaryDirectory())
            update_settings(Home(Path(folder)), settings_for(url))
            agent = held.enter_context(Agent.open(folder, background=False))
            remember_vectors(agent.memory.search.embedder, vectors)
            agent.memory.indexer.catch_up()  # Opens Chroma, which is then kept up to date.
            return Conversation(agent, texts)

        young, old = conversation(), conversation()
        for _ in range(_WARMING):
            old.turn()
        for done in range(0, turns, _WRITTEN_AT_ONCE):
            old.write_turns(_WRITTEN_AT_ONCE)
            if done % 1_000 == 0:
                print(f"turn {done}", file=sys.stderr)
        for _ in range(_WARMING):
            old.turn()
        for _ in range(_YOUNG):
            young.turn()
        early, late, before = [], [], old.reflections()
        for _ in range(_YOUNG):
            early.append(young.turn())
            late += (old.turn() for _ in range(old_for_one_young))
        reflections = old.reflections() - before
    print(f"CPU a turn, without recall: {mean(early) * 1e3:.1f} ms in turns 100-200, ", end="")
    print(f"{mean(late) * 1e3:.1f} ms in {len(late)} turns after {turns}: ", end="")
    print(f"{mean(late) / mean(early):.2f}x")
    print(f"reflections: {before} before those turns, {reflections} during them")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="histories as JSON Lines, for the talk")
    parser.add_argument("--turns", type=int, default=10_000)
    parser.add_argument("--stretch", type=int, default=4, help="hundreds of late turns to time")
    options = parser.parse_args()
    compare(texts_in(options.folder), options.turns, options.stretch)
