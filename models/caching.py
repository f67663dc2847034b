"""Where each provider's cache is told that a prompt's start will be sent again.

The end of a turn's first request is never marked. It holds the clock and the recalled memories,
which no later turn repeats, and writing costs more than plain input.
"""

import re
from typing import Literal

from .chat import Request, Wire

Marks = dict[int, Wire]
"""The fields to put on messages, by their places."""

_FIRST_WITH_BREAKPOINTS = (5, 6)


def anthropic_marks(request: Request, *, keep_long: bool) -> Marks:
    """Anthropic's marks, four at most. A round of calls is read again within minutes, or never."""
    short = {"type": "ephemeral"}
    lasting = {**short, "ttl": "1h"} if keep_long else short
    return {
        **{place: {"cache_control": lasting} for place in _stable_points(request, "assistant")},
        **{place: {"cache_control": short} for place in round_ends(request)[-1:]},
    }


def openai_marks(request: Request) -> Marks:
    """OpenAI's breakpoints. It finds an entry only at one, so the last request's is repeated."""
    places = (*_stable_points(request, "user"), *round_ends(request)[-2:])
    return {place: {"prompt_cache_breakpoint": {"mode": "explicit"}} for place in places}


def is_recent_gpt(name: str) -> bool:
    """From GPT-5.6 on, OpenAI's models cache only at breakpoints, and charge for writing."""
    version = re.match(r"gpt-(\d)(?:\.(\d+))?\b", name)
    return bool(version) and (int(version[1]), int(version[2] or 0)) >= _FIRST_WITH_BREAKPOINTS


def round_ends(request: Request) -> list[int]:
    """The place of the last message of each of this turn's rounds of tool calls."""
    if not request.stable_messages:
        return []
    roles = [each["role"] for each in request.messages] + ["assistant"]
    places = range(request.stable_messages + 1, len(request.messages))
    return [at for at in places if roles[at] != "assistant" and roles[at + 1] == "assistant"]


def with_marks(messages: list[Wire], marks: Marks) -> list[Wire]:
    """The messages, with each mark on the last part of its message's content.

    All are written as parts, so that none changes its form when a mark moves on.
    """
    if not marks:
        return messages
    return [_as_parts(each, marks.get(place, {})) for place, each in enumerate(messages)]


def _as_parts(message: Wire, mark: Wire) -> Wire:
    if not (content := message["content"]):
        return message
    *parts, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return {**message, "content": [*parts, {**last, **mark}]}


def _stable_points(request: Request, role: Literal["user", "assistant"]) -> list[int]:
    """The system message, and the last two of `role` in the history.

    The older of those finds what the previous turn wrote, and the newer one writes for the next.
    """
    stable = enumerate(request.messages[: request.stable_messages])
    said = [place for place, each in stable if each["role"] == role and "tool_calls" not in each]
    return [0, *said[-2:]] if request.stable_messages else []
