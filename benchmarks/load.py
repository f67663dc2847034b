"""Many threads talk at once, each as fast as it is answered.

python -m benchmarks.load [--threads 50] [--minutes 10]
"""

import argparse
import asyncio
import multiprocessing
import re
import sys
import tempfile
import time
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from everthread.agent import Agent, EverthreadError
from everthread.config.allocator import use_one_arena
from everthread.config.editing import update_settings
from everthread.config.paths import Home

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from scripted import ScriptedModel, content_of

_MARK = re.compile(r"thread(\d+)turn\d+")


def _serve(pipe: Connection) -> None:
    def echo(request: dict[str, Any]) -> str:
        """The newest mark, if all those in the history are of one thread."""
        history = "".join(content_of(each) for each in request["messages"][1:])
        marks = list(_MARK.finditer(history.rpartition("<context>")[0]))
        return marks[-1][0] if len({mark[1] for mark in marks}) == 1 else "MIXED"

    server = ScriptedModel(keep_requests=False)
    server.default["chat"] = echo
    pipe.send(server.url)
    pipe.recv()


def _megabytes() -> int:
    """Without mapped files, such as the encoders' weights, which the system takes back at will."""
    used = psutil.Process().memory_info()
    return round((used.rss - getattr(used, "shared", 0)) / 1e6)


async def talk(agent: Agent, number: int, until: float, faults: list[str]) -> int:
    for turn in count():
        if time.monotonic() > until:
            break
        mark = f"thread{number}turn{turn}"
        try:
            reply = await agent.aask(f"Note {mark}: we walked to the harbour.", f"t{number}")
            faults += [f"{mark} was answered with {reply.text}"] * (reply.text != mark)
        except EverthreadError as error:
            faults.append(str(error))
    stored = await asyncio.to_thread(agent.threads.history, f"t{number}", 10**6)
    owners = [int(mark[1]) for each in stored for mark in _MARK.finditer(each.text)]
    faults += [f"t{number} is not whole"] * (owners != [number] * 2 * turn)
    return turn


async def run(agent: Agent, threads: int, minutes: float) -> None:
    faults: list[str] = []
    until = time.monotonic() + minutes * 60
    talking = asyncio.gather(*(talk(agent, n, until, faults) for n in range(threads)))
    sizes = []
    for _ in range(10):
        await asyncio.sleep(minutes * 6)
        sizes.append(_megabytes())
    turns = await talking
    print(f"{sum(turns):,} turns, {min(turns)} to {max(turns)} a thread; {len(faults)} faults.")
    print(
        f"MB in memory, less mapped files, after each tenth of the run: {sizes}",
        *faults[:10],
        sep="\n",
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.load", description=__doc__)
    parser.add_argument("--threads", type=int, default=50)
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args()
    use_one_arena()  # As the command does.
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs,), daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder))
        update_settings(home, {"model.name": "scripted", "model.base_url": ours.recv()})
        with Agent(home) as agent:
            asyncio.run(run(agent, options.threads, options.minutes))
    ours.send("stop")


if __name__ == "__main__":
    main()
