"""Search, reflect, and hand back notes. The caller decides what becomes of them."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from ....config.errors import InvalidOutput
from ....config.limits import storable
from ....models.chat import Answer, Request, Wire
from ....models.structured import read_list

Certainty = Literal["observation", "guess"]

NOTE_CHARS = 600
MOST_NOTES = 5
ANSWER_TOKENS = 500
"""What is set aside for an answer when the budget is checked."""

_PROMPT = Path(__file__).with_name("think.md").read_text(encoding="utf-8")
_SEARCHES_A_STEP = 2


@dataclass(frozen=True)
class Remembered:
    """A memory, as one line that the model reads."""

    id: int
    line: str


class Move(BaseModel, coerce_numbers_to_str=True):
    """One thing that the model does in a step: a search, or a note."""

    recall: str = ""
    note: str = ""
    kind: str = "guess"
    memory: str = ""
    quote: str = ""
    tell: bool = False


@dataclass
class Musing:
    """What one run of the loop has noted and read."""

    notes: list[Move] = field(default_factory=list)
    read: set[int] = field(default_factory=set)
    steps: int = 0


async def think(
    ask: Callable[[Request], Awaitable[Answer]],
    recall: Callable[[str], Awaitable[Sequence[Remembered]]],
    heading: str,
    opening: Sequence[Remembered],
    *,
    steps: int,
    tokens: int,
) -> Musing:
    musing, found = Musing(), opening
    messages: list[Wire] = [{"role": "system", "content": _PROMPT}]
    while musing.steps < steps:
        lines = [each.line for each in found] or ["Nothing new was found."]
        messages.append({"role": "user", "content": "\n".join([heading, *lines])})
        request = Request(list(messages))
        if request.estimated_tokens + ANSWER_TOKENS > tokens:
            break
        answer = await ask(request)
        musing.steps += 1
        musing.read.update(each.id for each in found)
        tokens -= answer.usage.input_tokens + answer.usage.output_tokens if answer.usage else 0
        try:
            moves = list(filter(None, read_list(answer, "moves", Move)))
        except InvalidOutput:  # Trying again would spend the budget on the same confusion.
            break
        musing.notes += (move for move in moves if 0 < len(move.note.strip()) <= NOTE_CHARS)
        if not (queries := [storable(move.recall) for move in moves if move.recall.strip()]):
            break
        hits = [each for query in queries[:_SEARCHES_A_STEP] for each in await recall(query)]
        found = [each for each in dict.fromkeys(hits) if each.id not in musing.read]
        heading = "Found:"
        messages.append({"role": "assistant", "content": answer.text})
    del musing.notes[MOST_NOTES:]
    return musing
