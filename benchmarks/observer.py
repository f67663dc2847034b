"""How often the configured model's observations are valid. `python -m benchmarks.observer FILE`"""

import argparse
import asyncio
import tempfile
from collections import Counter
from pathlib import Path

from everthread.agent import Agent
from everthread.config.errors import ModelError
from everthread.config.loading import load_settings
from everthread.config.paths import Home
from everthread.memory.background_model import BackgroundModel
from everthread.memory.observations.writers import observe
from everthread.models.tiers import Models


async def measure(agent: Agent, history: Path, stretches: int, length: int) -> Counter[str]:
    memory = agent.memory
    thread = memory.import_file(history).threads[0]
    messages = memory.threads.history(thread, stretches * length)
    models = Models(load_settings(Home.locate()), memory.usage)
    desk, outcomes = BackgroundModel.of(models.fast, memory.zone, "observe"), Counter[str]()
    for start in range(0, len(messages), length):
        try:
            await observe(desk, messages[start : start + length], [])
            outcomes["valid"] += 1
        except ModelError as error:
            outcomes[str(error)] += 1
    await models.close()
    return outcomes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path)
    parser.add_argument("--stretches", type=int, default=10)
    parser.add_argument("--messages", type=int, default=8, help="in each stretch")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, Agent.open(home, background=False) as agent:
        counted = asyncio.run(measure(agent, options.history, options.stretches, options.messages))
    for outcome, count in counted.most_common():
        print(count, outcome)
