"""Puts a request together, what changes least first: providers charge less for a known start."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from ..config.limits import TOOL_CALLS, TOOL_ROUNDS
from ..memory.budgets import Budgets
from ..memory.quoting import as_one_line, quote_all, stamp
from ..memory.record.items import load_items
from ..memory.window import Window
from ..models.chat import Request, Wire
from ..models.tokens import count_tokens
from .history import excerpt, tool_message
from .services import Services
from .state import TurnState

_RULES = Path(__file__).with_name("rules.md").read_text(encoding="utf-8").strip()
_LOCAL_RULES = Path(__file__).with_name("rules_local.md").read_text(encoding="utf-8").strip()
_RECALL_RULE = (
    "\n\nWhen the past matters and you do not see the answer, call memory_recall before you say "
    "that you do not know. Try other words if the first search finds nothing."
)
_LOG_HEAD = "Your notes on the earlier part of this conversation, dated by when things were said:"
_GAP = "\n\nSome earlier messages of this conversation are not shown here. They are in your memory."
_LEAST_RESULT_TOKENS = 60


@dataclass(frozen=True)
class Prompt:
    request: Request
    sections: list[tuple[str, str]]
    """The same words by section, for the trace."""


def build_prompt(state: TurnState, services: Services) -> Prompt:
    budgets, window, tools = services.budgets, services.window(state), services.tools(state)
    *earlier, newest = services.history.write(window, budgets)
    schemas = [tool.schema for tool in tools.values()]
    rules = _RULES + _RECALL_RULE * ("memory_recall" in tools)
    persona = f"\n\n{text}" if (text := state.get("persona")) else ""
    log = _log_section(state, services, window)
    context = _context_section(state, services, budgets)
    rounds, room_for_results = _tool_rounds(state, services, budgets)
    last = [("message", newest.text), ("context", f"\n\n{context}")]
    if services.models.main.is_local:
        # A small model goes on with whatever it read last, and nobody caches its prompt.
        rules, last = _LOCAL_RULES, [("context", f"{context}\n\n"), last[0]]

    messages: list[Wire] = [{"role": "system", "content": rules + persona + log}]
    _extend(messages, (message for each in earlier for message in each.messages))
    stable = len(messages) - (messages[-1]["role"] == "user")
    _extend(messages, [{"role": "user", "content": "".join(text for _, text in last)}])
    sections = [
        ("rules", rules),
        ("tools", json.dumps(schemas) if schemas else ""),
        ("personalities", persona),
        ("log", log),
        ("history", "".join(each.text for each in earlier)),
        *last,
        ("tool_calls", json.dumps(rounds, ensure_ascii=False) if rounds else ""),
    ]
    calls = sum(each["role"] == "tool" for each in rounds)
    request = Request(
        messages + rounds,
        schemas,
        may_call_tools=room_for_results
        and calls < TOOL_CALLS
        and len(rounds) - calls < TOOL_ROUNDS,
        stable_messages=stable,
        tokens=sum(count_tokens(text) for _, text in sections),
    )
    return Prompt(request, sections)


def _extend(messages: list[Wire], more: Iterable[Wire]) -> None:
    """Many servers insist that user and assistant take turns, and that the user starts."""
    for message in more:
        last = messages[-1]
        if last["role"] == "system" and message["role"] != "user":
            messages += [{"role": "user", "content": "…"}, message]
        elif last["role"] == message["role"] != "tool":
            messages[-1] = {**message, "content": f"{last['content']}\n\n{message['content']}"}
        else:
            messages.append(message)


def _log_section(state: TurnState, services: Services, window: Window) -> str:
    log = services.history.log(tuple(state["log"]), window.revision)
    section = f"\n\n{_LOG_HEAD}\n<log>\n{log.text}\n</log>" if log.text else ""
    return section + _GAP * (log.through < state["window_after"])


def _context_section(state: TurnState, services: Services, budgets: Budgets) -> str:
    zone = services.memory.zone
    lines = [f"Now: {stamp(datetime.now(UTC), zone)} ({zone})"]
    lines += map(as_one_line, state.get("notes", []))
    if "recalled" in state:
        with services.memory.record.read() as db:
            memories = quote_all(db, state["recalled"], zone)
        # They were fitted to the budget, but the context may have turned out smaller since.
        while sum(map(count_tokens, memories)) > budgets.recall:
            memories.pop()
        lines += ["Memories, best match first:", *memories] if memories else ["No memory matched."]
    return "<context>\n{}\n</context>".format("\n".join(lines))


def _tool_rounds(state: TurnState, services: Services, budgets: Budgets) -> tuple[list[Wire], bool]:
    """This turn's calls with their results, and whether there is room for more."""
    rounds = state.get("messages", [])
    if not rounds:
        return [], True
    with services.memory.record.read() as db:
        results = load_items(db, [each["item"] for each in rounds if "item" in each])
    written, room = [], budgets.tool_results
    for each in rounds:
        if "item" in each:
            shown = excerpt(
                results[each["item"]], max(min(room, budgets.result), _LEAST_RESULT_TOKENS)
            )
            room -= count_tokens(shown)
            each = tool_message(each, shown)
        written.append(each)
    return written, room > _LEAST_RESULT_TOKENS
