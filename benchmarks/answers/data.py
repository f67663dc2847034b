"""Reads LoCoMo's and LongMemEval's files, as their authors publish them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

_LOCOMO_KINDS = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


@dataclass(frozen=True)
class Question:
    id: str
    kind: str
    text: str
    answer: str | None
    """None if the history does not hold it, so that the right reply is to say so."""


@dataclass(frozen=True)
class Case:
    """One history, as lines of Everthread's JSON Lines format, and what is asked of it."""

    messages: list[dict[str, str]]
    questions: list[Question]


def read_cases(path: Path) -> list[Case]:
    samples = json.loads(path.read_text(encoding="utf-8-sig"))
    return [_locomo(each) if "qa" in each else _longmemeval(each) for each in samples]


def _locomo(sample: dict[str, Any]) -> Case:
    talk, messages = sample["conversation"], []
    for name in (key for key in talk if re.fullmatch(r"session_\d+", key)):
        began = datetime.strptime(talk[f"{name}_date_time"], "%I:%M %p on %d %B, %Y").replace(
            tzinfo=UTC
        )
        said = [(each["speaker"], _with_caption(each)) for each in talk[name]]
        messages += _lines(name, "talk", began, said)
    # Its fifth category has no published answers, and is left out of published scores.
    questions = [
        Question(f"{sample['sample_id']}/{number}", kind, each["question"], str(each["answer"]))
        for number, each in enumerate(sample["qa"])
        if (kind := _LOCOMO_KINDS.get(each["category"]))
    ]
    return Case(sorted(messages, key=lambda each: each["time"]), questions)


def _with_caption(turn: dict[str, str]) -> str:
    caption = turn.get("blip_caption")
    return f"{turn['text']} [Picture: {caption}]" if caption else turn["text"]


def _longmemeval(sample: dict[str, Any]) -> Case:
    messages: list[dict[str, str]] = []
    sessions = zip(sample["haystack_dates"], sample["haystack_sessions"], strict=True)
    for number, (date, session) in enumerate(sessions):
        began = datetime.strptime(date, "%Y/%m/%d (%a) %H:%M").replace(tzinfo=UTC)
        said = [(each["role"], each["content"]) for each in session]
        messages += _lines(str(number), f"chat {number}", began, said)
    text = f"Take today to be {sample['question_date']}. {sample['question']}"
    answer = None if sample["question_id"].endswith("_abs") else str(sample["answer"])
    return Case(messages, [Question(sample["question_id"], sample["question_type"], text, answer)])


def _lines(
    prefix: str, thread: str, began: datetime, said: list[tuple[str, str]]
) -> Iterator[dict[str, str]]:
    for number, (speaker, text) in enumerate(said):
        if text.strip():
            time = (began + timedelta(seconds=number)).isoformat()
            yield {
                "id": f"{prefix}:{number}",
                "thread": thread,
                "time": time,
                "speaker": speaker,
                "text": text,
            }
