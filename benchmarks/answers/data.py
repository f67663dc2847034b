"""Reads LoCoMo's and LongMemEval's files as published, and a folder of BEAM's chats."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import zip_longest
from pathlib import Path
from typing import Any

_LOCOMO_KINDS = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}
_PREFERENCES = ".preferences"


@dataclass(frozen=True)
class Question:
    id: str
    kind: str
    text: str
    answer: str | None
    """None if the history does not hold it, so that the right reply is to say so."""
    rubric: tuple[str, ...] = ()
    """The points of a good reply. If there are any, they take the answer's place."""
    in_order: bool = False
    """Whether the reply must keep the rubric's order."""


@dataclass(frozen=True)
class Case:
    """One history, as lines of Everthread's JSON Lines format, and what is asked of it."""

    messages: list[dict[str, str]]
    questions: list[Question]


def read_cases(path: Path, *, preferences: bool = False) -> list[Case]:
    if path.is_dir():
        asked = sorted(path.glob("*.questions.jsonl"))
        names = (each.name.removesuffix(".questions.jsonl") for each in asked)
        return [_beam(path, name, preferences) for name in names if not name.endswith(_PREFERENCES)]
    samples = json.loads(path.read_text(encoding="utf-8-sig"))
    return [_locomo(each) if "qa" in each else _longmemeval(each) for each in samples]


def sample_of(questions: list[Question], size: int) -> list[Question]:
    """The same `size` questions every time, as evenly over the kinds as they allow."""
    by_kind = defaultdict(list)
    for each in random.Random(0).sample(questions, len(questions)):
        by_kind[each.kind].append(each)
    return [each for row in zip_longest(*by_kind.values()) for each in row if each][:size]


def _beam(folder: Path, name: str, preferences: bool) -> Case:
    """A chat, with the preferences that are stated beside it."""
    stems = [name, f"{name}{_PREFERENCES}"]
    messages = [line for stem in stems for line in _json_lines(folder / f"{stem}.jsonl")]
    questions = [
        Question(
            f"{stem}/{number}",
            each["category"],
            each["question"],
            None,
            tuple(each["rubric"]),
            in_order=each["category"] == "event_ordering",
        )
        for stem in (stems if preferences else [name])
        for number, each in enumerate(_json_lines(folder / f"{stem}.questions.jsonl"))
    ]
    return Case(messages, questions)


def _json_lines(path: Path) -> list[Any]:
    if not path.exists():
        return []
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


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
