"""Writes a turn's tool calls and results: for its own prompt, and for later turns."""

import json
from dataclasses import dataclass, field, replace

from ...config.limits import TurnLimits
from ...memory.quoting import as_one_line
from ...models.chat import Answer, Wire, without_signatures
from ...models.tokens import count_tokens
from ...record.details import MessageDetail
from ...record.runs.journal import Call, Round, calls_of
from ...tools.toolbox import Toolset
from .history import as_outside, excerpt

_LEAST_TOKENS, _LEAST_CHARS = 60, 240
# Folding several at once leaves the start of the request unchanged in between.
_FOLDED_AT_ONCE = 5
_FOLDED_LINES = 40
_GO_ON = "Go on. If the task is over, or you cannot go on, call task_control."


@dataclass
class WrittenRounds:
    messages: list[Wire] = field(default_factory=list)
    has_room: bool = True
    folded: str = ""
    """What stands for the rounds that are left out."""


def write_chat(
    rounds: list[Round], tools: Toolset, limits: TurnLimits, tokens: int
) -> WrittenRounds:
    """All the rounds. Each result gets the room that those before it have left."""
    messages, chars = [], limits.total_chars
    for each in _whole(rounds):
        messages.append(each.message)
        for call in each.calls:
            most = min(chars, call.effects.chars or limits.result_chars)
            shown = _shown(call, tokens, most)
            tokens, chars = tokens - count_tokens(shown), chars - len(shown)
            messages.append(_result(call, shown))
    # A search for tools is of no use unless a call can follow it.
    has_searched = any(call.tool == tools.named_for("find_tools") for call in calls_of(rounds[-1:]))
    return WrittenRounds(
        messages, has_searched or (tokens > _LEAST_TOKENS and chars > _LEAST_CHARS)
    )


def write_work(
    rounds: list[Round], tools: Toolset, limits: TurnLimits, tokens: int
) -> WrittenRounds:
    """The newest rounds that fit. The others become a line each, under the latest plan."""
    rounds, kept, chars, room = _whole(rounds), [], limits.total_chars, tokens
    for each in reversed(rounds):
        share = tokens // (2 * max(len(each.calls), 1))
        written = [each.message]
        for call in each.calls:
            shown = _shown(call, share, call.effects.chars or limits.result_chars)
            written.append(_result(call, f"[#{call.outcome and call.outcome.id}] {shown}"))
        if not each.calls:
            written.append({"role": "user", "content": _GO_ON})
        text = json.dumps(written, ensure_ascii=False)
        room, chars = room - count_tokens(text), chars - len(text)
        if kept and min(room, chars) < 0:
            break
        kept.insert(0, written)
    needed = len(rounds) - len(kept)
    spare = min(-needed % _FOLDED_AT_ONCE, len(kept) // 2)
    messages = [message for written in kept[spare:] for message in written]
    return WrittenRounds(messages, True, _fold(rounds[: needed + spare], tools.named_for("plan")))


def remembered(rounds: list[Round], answer: Answer | None) -> MessageDetail:
    """The calls as later turns see them: each result is only a reference.

    If the `answer` that ended them has reasoning to send back, it comes last, without its text.
    """
    rounds = [each for each in _whole(rounds) if each.calls]
    kept: list[Wire] = []
    for each in rounds:
        kept.append(without_signatures({**(each.message or {}), "content": ""}))
        kept += (
            _result(c, f"[{c.state}; memory_read shows the result, #{c.outcome.id}]")
            for c in each.calls
            if c.outcome
        )
    if kept and answer and "reasoning_content" in answer.extra:
        kept.append(without_signatures(replace(answer, text="", tool_calls=()).as_message()))
    return MessageDetail(
        rounds=kept,
        tool_tokens=count_tokens(json.dumps(kept, ensure_ascii=False)) if kept else 0,
        results=[call.outcome.id for call in calls_of(rounds) if call.outcome],
    )


def _whole(rounds: list[Round]) -> list[Round]:
    return [each for each in rounds if each.message and not each.is_open]


def _shown(call: Call, tokens: int, chars: int) -> str:
    if not (call.outcome and call.outcome.text):
        return "[erased]"
    text = excerpt(call.outcome, max(tokens, _LEAST_TOKENS), max(chars, _LEAST_CHARS))
    return as_outside(call.outcome, text, call.tool) if call.effects.raw else text


def _result(call: Call, content: str) -> Wire:
    return {"role": "tool", "tool_call_id": call.id, "content": content}


def _fold(rounds: list[Round], plan_tool: str | None) -> str:
    calls = [call for call in calls_of(rounds) if call.outcome]
    if not calls:
        return ""
    lines = [
        f"#{call.outcome and call.outcome.id} {call.tool} {call.arguments[:100]}: {call.state}"
        for call in calls[-_FOLDED_LINES:]
    ]
    plans = [f"Your plan then: {call.arguments}" for call in calls if call.tool == plan_tool]
    head = f"Your first {len(calls)} calls are folded away; memory_read shows a result. The last:"
    return "\n".join(map(as_one_line, [head, *lines, *plans[-1:]]))
