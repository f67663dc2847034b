"""The share of a core that an idle agent uses, with its bot polling and without.

python benchmarks/idle_bot.py
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS, SETTLING_SECONDS, SECONDS = 2, 8, 30


async def share_of_a_core() -> float:
    await asyncio.sleep(SETTLING_SECONDS)
    cpu, wall = time.process_time(), time.monotonic()
    await asyncio.sleep(SECONDS)
    return (time.process_time() - cpu) / (time.monotonic() - wall)


async def measure() -> None:
    from everthread.agent import Agent
    from everthread.agent.messaging.server import run_channel

    alone = with_bot = 0.0
    async with Agent.open() as agent:
        for _ in range(ROUNDS):
            alone += await share_of_a_core() / ROUNDS
            bot = asyncio.create_task(run_channel(agent, "telegram"))
            with_bot += await share_of_a_core() / ROUNDS
            bot.cancel()
            await asyncio.wait([bot])
    print(f"alone {alone:.2%}, with the bot {with_bot:.2%}, ratio {with_bot / alone:.2f}")


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
    from bot_api import OWNER, TOKEN, BotApi

    # In a process of its own, so that the server's time is not counted.
    with tempfile.TemporaryDirectory() as home:
        settings = {
            "EVERTHREAD_HOME": home,
            "EVERTHREAD_TELEGRAM__TOKEN": TOKEN,
            "EVERTHREAD_TELEGRAM__OWNER_IDS": f"[{OWNER}]",
            "EVERTHREAD_TELEGRAM__API_URL": BotApi().url,
        }
        subprocess.run([sys.executable, "-P", __file__, "measure"], env=os.environ | settings)


if __name__ == "__main__":
    asyncio.run(measure()) if "measure" in sys.argv else main()
