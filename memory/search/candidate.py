"""A ranked item, as plain data that a checkpoint can hold."""

from dataclasses import dataclass


@dataclass
class Candidate:
    id: int
    arms: dict[str, int]
    """Its rank, from 1, in each arm that found it."""
    signals: dict[str, float]
    """What each signal adds to its score."""
    span: list[int]
    """Start and stop of the piece of its text that matches best."""

    @property
    def score(self) -> float:
        return sum(self.signals.values())
