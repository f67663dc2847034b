"""The Python API, on an agent that is open already."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from everthread.agent import Agent

from .measuring import Door, Meter, Visit


@contextmanager
def everyday(visit: Visit) -> Iterator[Door]:
    with Agent.open(visit.home, background=False) as agent:
        memory = agent.memory

        def turn(*, with_tools: bool) -> None:
            question, reply = visit.turn(with_tools=with_tools)
            assert agent.ask(question).text == reply
            agent.work()

        def remember() -> None:
            memory.remember(next(visit.facts))
            agent.work()

        for _ in range(4):  # A process opens the vector index only once it has searched a bit.
            memory.recall(next(visit.questions), 1)
        yield Meter(time.process_time).door(
            {
                "recall": lambda: memory.recall(next(visit.questions)),
                "why": lambda: memory.why(visit.ids["fact"]),
                "facts": memory.known,
                "history": agent.threads.history,
                "threads": agent.threads.all,
                "entity": lambda: memory.entities.overview(visit.ids["person"]),
                "runs": agent.runs.all,
                "approvals": agent.approvals.pending,
                "schedules": agent.schedules.all,
                "shelf": agent.shelf.episodes,
                "shelf search": lambda: agent.shelf.search(next(visit.questions)),
                "timeline": agent.shelf.timeline,
                "turn": lambda: turn(with_tools=False),
                "turn with a tool": lambda: turn(with_tools=True),
                "remember": remember,
                "reminder, set and fired": lambda: _remind(agent, next(visit.facts)),
            }
        )


def _remind(agent: Agent, text: str) -> None:
    agent.schedules.run_due(agent.schedules.add(text, at="in 1m").next_run)
    agent.memory.upkeep.wait()


@contextmanager
def erasing(visit: Visit) -> Iterator[Door]:
    """Until the text is gone. The vector index is then built again, as by `reindex`."""
    with Agent.open(visit.home, background=False) as agent:
        # The oldest cost most, since all that the agent wrote after them may quote them.
        oldest = map(agent.memory.message, count(10, 10))
        preview = agent.preview_forgetting
        agent.inspection.warm_up()
        actions = {
            "forget an id": lambda: agent.forget(preview(next(oldest).id)),
            "forget a text": lambda: agent.forget(preview(matching=next(oldest).text[-40:])),
        }
        yield Meter(time.process_time).door(actions, is_cold=True)
