"""Puts a request together, what changes least first: providers charge less for a known start."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ...config.limits import TURN_LIMITS
from ...memory.window import Window
from ...models.chat import Request, Wire
from ...models.tokens import count_tokens
from ...record.runs.journal import Round, calls_of
from ...record.runs.run import WORK, Run
from ..services import Services
from ..state import TurnState
from .context import context_of
from .rounds import write_chat, write_work
from .taint import is_tainted

_RULES, _LOCAL_RULES, _TOOL_RULES, _WORK_RULES = (
    Path(__file__).with_name(f"{name}.md").read_text(encoding="utf-8").strip()
    for name in ("rules", "rules_local", "rules_tools", "rules_work")
)
_RECALL_RULE = (
    "\n\nWhen the past matters and you do not see the answer, call memory_recall before you say "
    "that you do not know. Try other words if the first search finds nothing."
)
_NO_TOOLS_RULE = (
    "\n\nYou have no tools here. If asked to set a reminder, search the web or take another "
    "action, say that you cannot; never say that you have done it."
)
_CAN_BE_CUT = ("log", "history", "message", "context", "tool_calls")
_LONG_TOKENS = 1_000
_SMALL_MODEL_CONTEXT = 8_192
_LOG_HEAD = "Your notes on the earlier part of this conversation, dated by when things were said:"
_GAP = "\n\nSome earlier messages of this conversation are not shown here. They are in your memory."


@dataclass(frozen=True)
class Prompt:
    request: Request
    sections: list[tuple[str, str]]
    """The same words by section, for the trace."""
    tainted: bool
    """Whether any of them is untrusted."""

    @property
    def is_long(self) -> bool:
        """Whether a smaller context would make it much shorter."""
        texts = (text for name, text in self.sections if name in _CAN_BE_CUT)
        return sum(map(count_tokens, texts)) > _LONG_TOKENS


def build_prompt(state: TurnState, services: Services, run: Run, rounds: list[Round]) -> Prompt:
    budgets, window = services.budgets_of(state), services.window(state)
    kind, toolset = state.get("kind", "chat"), services.tools(state, run)
    tools = toolset.listed
    limits = TURN_LIMITS[kind]
    *earlier, newest = services.history.write(window, budgets)
    schemas = [tool.schema for tool in tools.values()]
    rules = _RULES + _RECALL_RULE * ("memory_recall" in tools)
    rules += f"\n\n{_TOOL_RULES} {limits.account}" if tools else _NO_TOOLS_RULE
    rules += f"\n\n{_WORK_RULES}" * (kind == WORK)
    persona = f"\n\n{text}" if (text := state.get("persona")) else ""
    parts = [each for each in services.sections(state, run) if tools or not each.needs_tools]
    standing = "".join(f"\n\n{each.text}" for each in parts)
    log = _log_section(state, services, window)
    written = (write_work if kind == WORK else write_chat)(rounds, limits, budgets.tool_results)
    context, images = context_of(state, services, run, toolset, written.folded)
    last = [("message", newest.text), ("context", f"\n\n{context}")]
    tier = services.tier(state)
    if tier.is_local or (not tools and tier.models[0].context_tokens <= _SMALL_MODEL_CONTEXT):
        # A small model goes on with whatever it read last, and nobody bills for its prompt.
        rules, last = _LOCAL_RULES, [("context", f"{context}\n\n"), last[0]]
    if tier.is_local:
        standing, images = "", []

    messages: list[Wire] = [{"role": "system", "content": rules + persona + standing + log}]
    _extend(messages, (message for each in earlier for message in each.messages))
    stable = len(messages) - (messages[-1]["role"] == "user")
    _extend(messages, [{"role": "user", "content": "".join(text for _, text in last)}])
    if images:
        messages[-1]["content"] = [{"type": "text", "text": messages[-1]["content"]}, *images]
    sections = [
        ("rules", rules),
        ("tools", json.dumps(schemas) if schemas else ""),
        ("personalities", persona),
        ("profile_and_indexes", standing),
        ("log", log),
        ("history", "".join(each.text for each in earlier)),
        *last,
        ("tool_calls", json.dumps(written.messages, ensure_ascii=False) if rounds else ""),
    ]
    within_limits = len(calls_of(rounds)) < limits.calls and len(rounds) < limits.rounds
    request = Request(
        messages + written.messages,
        schemas,
        may_call_tools=written.has_room and within_limits,
        stable_messages=stable,
        tokens=sum(count_tokens(text) for _, text in sections),
    )
    tainted = is_tainted(state, services, run, rounds, parts, tools.values())
    return Prompt(request, sections, tainted)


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
