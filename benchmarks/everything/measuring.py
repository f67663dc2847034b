"""Takes the two homes in turn, so that a busy machine slows both alike."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from scripted import Say, ScriptedModel

ENOUGH_SECONDS = 0.8
"""An action is repeated until the two homes together have spent this much on it."""
MOST_ROUNDS = 40


@dataclass
class Visit:
    """A home, and what is said to it. Both homes get the same inputs in the same order."""

    home: Path
    model: ScriptedModel
    questions: Iterator[str]
    facts: Iterator[str]
    ids: dict[str, str] = field(default_factory=dict)
    _replies: Iterator[int] = field(default_factory=count)

    def turn(self, *, with_tools: bool = False) -> tuple[str, str]:
        """What the owner says, and what the model will answer in the end."""
        reply = f"Answer {next(self._replies)} is ready"
        looking = Say(calls=[("memory_recall", {"query": next(self.questions)})])
        self.model.will(*[looking] * with_tools, reply)
        return next(self.questions), reply


@dataclass(frozen=True)
class Door:
    """One interface to one home."""

    actions: dict[str, Callable[[], Any]]
    spent: Callable[[], float]
    """The CPU seconds that the product has used so far."""
    settle: Callable[[], None] = lambda: None
    """Waits for the background work that the actions have caused."""
    is_cold: bool = False
    """Each action is run as it is the first time, with no warming up."""


@dataclass(frozen=True)
class Figure:
    name: str
    baseline: float
    seconds: float

    @property
    def row(self) -> list[str]:
        both = (f"{each * 1000:,.{int(each < 0.1)}f}" for each in (self.baseline, self.seconds))
        return [self.name, *both, f"{self.seconds / max(self.baseline, 1e-6):.1f}"]


def compare(title: str, doors: Sequence[Door], only: str, rounds: int) -> Iterator[Figure]:
    """`rounds` is the least for a warm action; a cold one gets a third as many."""
    is_cold = doors[0].is_cold
    for action in doors[0].actions:
        if not re.search(only, name := f"{title}: {action}"):
            continue
        for door in () if is_cold else doors:
            door.actions[action]()
            door.settle()
        began, done = [door.spent() for door in doors], 0
        while done < (max(rounds // 3, 1) if is_cold else rounds) or (
            not is_cold
            and done < MOST_ROUNDS
            and sum(door.spent() for door in doors) - sum(began) < ENOUGH_SECONDS
        ):
            for door in doors:
                door.actions[action]()
            done += 1
        for door in doors:
            door.settle()
        costs = ((door.spent() - start) / done for door, start in zip(doors, began, strict=True))
        yield Figure(name, *costs)


class Meter:
    """Adds up what a clock that both homes share shows during one home's actions."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._seconds = clock, 0.0

    def door(self, actions: dict[str, Callable[[], Any]], *, is_cold: bool = False) -> Door:
        timed = {name: lambda run=run: self._time(run) for name, run in actions.items()}
        return Door(timed, lambda: self._seconds, is_cold=is_cold)

    def _time(self, run: Callable[[], Any]) -> None:
        began = self._clock()
        run()
        self._seconds += self._clock() - began
