"""Histories with their questions, and the score of an answer."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

HITS = 10


@dataclass(frozen=True)
class Question:
    text: str
    evidence: list[str]
    """Ids of the messages that answer it; none if the history does not."""
    category: str

    def score(self, found: Sequence[str | None]) -> float:
        """The share of the evidence that is among the first hits."""
        return len(set(self.evidence) & set(found[:HITS])) / len(set(self.evidence))


@dataclass(frozen=True)
class History:
    path: Path
    messages: list[dict[str, str]]
    questions: list[Question]

    @property
    def now(self) -> datetime:
        return datetime.fromisoformat(self.messages[-1]["time"])

    @property
    def answerable(self) -> list[Question]:
        return [question for question in self.questions if question.evidence]


@dataclass(frozen=True)
class Shown:
    """What a model is shown for a question, memory's tokens in it, and the search's CPU time."""

    text: str
    tokens: int
    seconds: float


def histories(folder: Path, every: int = 1) -> list[History]:
    """Each `NAME.jsonl` that has a `NAME.questions.jsonl`, with every nth of its questions."""
    asked = sorted(folder.glob("*.questions.jsonl"))
    found = [
        history_at(each.with_name(each.name.replace(".questions", "")), every) for each in asked
    ]
    if not found:
        raise SystemExit(f"{folder} holds no NAME.questions.jsonl files.")
    return found


def history_at(path: Path, every: int = 1) -> History:
    questions = [
        Question(line["question"], line["evidence"], str(line["category"]))
        for line in _lines(path.with_suffix(".questions.jsonl"))
    ]
    return History(path, _lines(path), questions[::every])


def _lines(path: Path) -> list[Any]:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file if line.strip()]
