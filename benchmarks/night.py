"""What the profile adds to a turn as facts pile up, and what watching a folder costs.

python benchmarks/night.py
"""

import os
import statistics
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from everthread.agent import Agent
from everthread.memory.facts import history, policy
from everthread.memory.facts.facts import wording_of
from everthread.memory.facts.policy import Proposal

FEW, MANY, LINES, FILES = 50, 10_000, 25, 2_000
LOOKS = 24


def fill(agent: Agent, facts: int) -> None:
    record = agent.memory.record
    texts = [f"The owner keeps hive {number}." for number in range(facts)]
    wordings = [wording_of(record, text) for text in texts]
    with record.write() as db:
        run_id = history.begin_run(db, "remember")
        ids = [
            policy.apply(db, run_id, Proposal(text, "owner", datetime.now(UTC)), wording)
            for text, wording in zip(texts, wordings, strict=True)
        ]
    for fact_id in ids[:LINES]:
        agent.night.profile.add(fact_id, "Bees")


def turn_share(agent: Agent) -> float:
    began = time.thread_time()
    agent.features["night"].prompt()
    agent.night.journal.is_due(datetime.now(UTC))
    return time.thread_time() - began


def main() -> None:
    with ExitStack() as held:
        root = Path(held.enter_context(tempfile.TemporaryDirectory()))
        os.environ["EVERTHREAD_EVENTS__FOLDER"] = str(root / "inbox")
        agents = {
            facts: held.enter_context(Agent.open(root / str(facts), background=False))
            for facts in (FEW, MANY)
        }
        for facts, agent in agents.items():
            fill(agent, facts)
        rounds = [[turn_share(agent) for agent in agents.values()] for _ in range(200)]
        few, many = map(statistics.median, zip(*rounds, strict=True))
        print(f"a turn: {few * 1e3:.2f} ms at {FEW} facts, {many / few:.2f} times that at {MANY:,}")

        (root / "inbox").mkdir()
        for number in range(FILES):
            (root / "inbox" / f"{number}.txt").write_text(f"Note {number}", encoding="utf-8")
        events = agents[FEW].night.events
        events.scan()
        (look,), began = events.periodic(), time.thread_time()
        for _ in range(LOOKS):
            look.work()
            time.sleep(look.seconds)
        share = (time.thread_time() - began) / (LOOKS * look.seconds)
        print(f"watching {FILES:,} files: {share:.2%} of a core")


if __name__ == "__main__":
    main()
