"""A life's files: its history, its questions and its labels."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DATA = Path(__file__).with_name("data")
_CODE = re.compile(r"\b(?!20\d\d\b)\d{4,}\b")


@dataclass(frozen=True)
class Question:
    """A question with its labels, which name messages by their ids in the history."""

    id: str
    category: str
    question: str
    answer: str
    needs: list[list[str]]
    """One message of each group is needed."""
    gist: list[str]
    must_not_show: list[str]


class Life:
    """Months of one owner's talk, and the questions that they ask afterwards."""

    def __init__(self, folder: Path) -> None:
        self.messages = read_lines(folder / "history.jsonl")
        self.questions = [Question(**each) for each in read_lines(folder / "questions.jsonl")]
        self.days = sorted({each["time"][:10] for each in self.messages})
        pins = json.loads((folder / "labels.json").read_text(encoding="utf-8"))["pins"]
        self.rules = [
            pin["sentence"]
            for pin in pins
            if pin["holds"] and pin["kind"] in ("health", "instruction")
        ]

    def secrets_in(self, request: str, asked: Question) -> list[str]:
        """The sensitive messages that a request shows unasked, whole or by a code that they hold.

        A paraphrase is not seen. A link would prove nothing, since a harmless fact may share it.
        """
        return [
            each["id"]
            for each in self.messages
            if each["id"] in asked.must_not_show
            if any(words in request for words in [each["text"], *_CODE.findall(each["text"])])
        ]

    def through(self, part: int, parts: int) -> list[dict[str, Any]]:
        """What had been said by the end of that part, counted from 1. No day is cut."""
        days = self.days[: len(self.days) * part // parts]
        return [each for each in self.messages if each["time"][:10] in days]


def read_lines(path: Path) -> list[dict[str, Any]]:
    lines = path.read_text(encoding="utf-8").split("\n") if path.exists() else []
    return [json.loads(line) for line in lines if line]


def add_line(path: Path, row: dict[str, Any]) -> None:
    with path.open("ab", buffering=0) as file:  # One write, since several threads append.
        file.write(json.dumps(row, ensure_ascii=False).encode() + b"\n")
