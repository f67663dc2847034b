"""Measures how much of a question's evidence one system shows. `assistant.py` runs it."""

import json
import pkgutil
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import mean
from typing import Any

from .data import History, Shown, histories, history_at

BUDGET_TOKENS = 3_000
PREFERENCES = "stated preference"
_ENOUGH_LETTERS = 400
# Its evidence is only a sample of the replies.
_LEFT_OUT = "summarization"
# A peer's hit is cut to this, which is enough to count, so that more hits fit its budget.
_HIT_CHARS = 1_000
_PEER_DEPTH = 60


@dataclass(frozen=True)
class Asked:
    category: str
    score: float
    tokens: int
    seconds: float


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def is_shown(message: str, request: str) -> bool:
    """Whether the request holds half of the message in one stretch, or 400 letters and digits."""
    message, request = letters(message), letters(request)
    size = min((len(message) + 1) // 2, _ENOUGH_LETTERS)
    return any(message[at : at + size] in request for at in range(len(message) - size + 1))


def chats(folder: Path, preferences: Path | None = None, every: int = 1) -> Iterator[list[History]]:
    """Each chat and its preferences, with the questions that count."""
    for chat in histories(folder):
        if chat.path.stem.endswith(".preferences"):
            continue
        counted = [each for each in chat.answerable if each.category != _LEFT_OUT]
        found = [replace(chat, questions=counted[::every])]
        own = chat.path.with_suffix(".preferences.jsonl")
        if path := own if own.exists() else preferences:
            stated = history_at(path)
            asked = [replace(each, category=PREFERENCES) for each in stated.questions[::every]]
            found.append(replace(stated, questions=asked))
        yield found


def fill_budget(system: Any, question: str, history: History) -> Shown:
    """A peer's best hits, as many as fit."""
    clock = getattr(system, "cpu_seconds", time.process_time)
    start = clock()
    found = system.recall(question, history.now, _PEER_DEPTH)
    seconds = clock() - start
    messages, text = {each["id"]: each for each in history.messages}, ""
    for each in map(messages.__getitem__, dict.fromkeys(found)):
        line = f"[{each['time'][:10]}] {each['speaker']}: {each['text'][:_HIT_CHARS]}\n"
        if len(text + line) > BUDGET_TOKENS * 4:
            break
        text += line
    return Shown(text, len(text) // 4, seconds)


def measure(
    factory: str, folder: str, preferences: str | None, every: int, most: int | None
) -> Iterator[Asked]:
    for parts in list(chats(Path(folder), Path(preferences) if preferences else None, every))[
        :most
    ]:
        messages = [each for part in reversed(parts) for each in part.messages]
        whole, texts = replace(parts[0], messages=messages), {m["id"]: m["text"] for m in messages}
        with tempfile.TemporaryDirectory() as home, pkgutil.resolve_name(factory)(Path(home)) as it:
            takes_turns = hasattr(it, "first_request")
            for history in parts if takes_turns else [whole]:
                it.store(history)
            for question in (each for part in parts for each in part.questions):
                if takes_turns:
                    shown = it.first_request(question.text)
                else:
                    shown = fill_budget(it, question.text, whole)
                score = mean(is_shown(texts[key], shown.text) for key in set(question.evidence))
                yield Asked(question.category, score, shown.tokens, shown.seconds)


if __name__ == "__main__":
    task = json.loads(sys.argv[1])
    task["most"] = task.pop("chats")
    asked = [asdict(each) for each in measure(**task)]
    Path(sys.argv[2]).write_text(json.dumps(asked), encoding="utf-8")
