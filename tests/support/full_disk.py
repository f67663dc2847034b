"""Talks to an agent whose home is on a small disk, before, while and after it is full."""

import json
import sys
from contextlib import suppress
from pathlib import Path

from everthread.agent import Agent, Failed, Finished, Started
from everthread.agent.doctor import examine

disk = Path(sys.argv[1])
stored, errors = [], []


def say(agent, text):
    for event in agent.stream(text):
        if isinstance(event, Started):
            stored.append(text)
        elif isinstance(event, Failed):
            errors.append(str(event.error))
            if "is saved" in errors[-1] and text not in stored:  # It waits for room.
                stored.append(text)
    return isinstance(event, Finished)


with Agent.open(disk / "home", background=False) as agent:
    assert say(agent, "Before")
    for room in (200_000, 60_000, 20_000, 0):
        with (disk / "filler").open("ab", buffering=0) as filler:
            with suppress(OSError):
                while filler.write(bytes(4096)):
                    pass
            filler.truncate(filler.tell() - room)
        for number in range(3):
            say(agent, f"With {room} bytes left, {number}: {'word ' * 300}")
    (disk / "filler").unlink()
    assert say(agent, "After")
    agent.work()
    said = [each.text for each in agent.threads.history(limit=100) if each.role == "user"]
faults = [each.detail for each in examine(agent.home) if each.status == "fault"]
print(json.dumps({"stored": stored, "said": said, "errors": errors, "faults": faults}))
