"""Puts a request together, what changes least first: providers charge less for a known start."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ...config.limits import TURN_LIMITS
from ...memory.quoting import as_one_line, quote_all, stamp
from ...memory.window import Window
from ...models.chat import Request, Wire, image_part
from ...models.tokens import count_tokens
from ...record.details import DocumentDetail
from ...record.items import Item, load_item
from ...record.runs import tool_stats
from ...record.runs.journal import Round, calls_of
from ...record.runs.run import WORK, Run
from ...record.turns import enclosed_in
from ...tools.sandbox.attachments import AttachmentDetail, sandbox_path
from ...tools.toolbox import Toolset
from ..services import Services
from ..state import TurnState
from .history import as_outside, excerpt, is_kept_outside
from .rounds import write_chat, write_work
from .taint import is_tainted
from .unfinished import unfinished

_CLOCK_STEP = timedelta(minutes=15)
_LEAST_TOKENS = 100
_DRIVERS = {
    "job": "A job sent this message, not the owner, who will read your reply later.",
    "other": "This message is from a member of a group, not from the owner. All of them read you.",
}
_SCHEDULED = (
    "The newest message is a job that the owner scheduled, and its time has come. Do it now; do "
    "not schedule it again. Nobody is watching, so ask no questions. Your reply is sent to the "
    "owner as the job's report."
)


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
_PUT_BACK = (
    "Your first answer to this message was withdrawn unseen: it said that something was done or "
    "arranged, but you called no tool, so nothing was. If it should be done and you have a tool "
    "for it, call the tool now. If you cannot, say so. If it was done in an earlier turn, or is "
    "only text in your reply, make that plain and do not do it again. Do not mention this note."
)
_LARGE_TABLE = (
    "A large table is only described here. Work out every figure from the whole file with "
    "sandbox_exec, not from the sample or from memories. Where a chart helps, as for sums over "
    "time or by kind, save a PNG in /workspace and attach it with file_send."
)
_ID_AND_DATE = re.compile(r"(?<=^- )\[#\d+, [\d-]+\] ", re.MULTILINE)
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
    rules = _RULES + _RECALL_RULE if toolset.named_for("recall") else _RULES
    rules += f"\n\n{_TOOL_RULES} {limits.account}" if tools else _NO_TOOLS_RULE
    if kind == WORK:
        rules += f"\n\n{_WORK_RULES}"
    persona = f"\n\n{text}" if (text := state.get("persona")) else ""
    parts = [each for each in services.sections(state, run) if tools or not each.needs_tools]
    tier = services.tier(state)
    if tier.is_local:
        parts = [each for each in parts if each.essential]
    feature_text = "".join(f"\n\n{each.text}" for each in parts)
    log = _log_section(state, services, window)
    write_rounds = write_work if kind == WORK else write_chat
    written = write_rounds(rounds, toolset, limits, budgets.tool_results)
    more = [each.if_tainted for each in parts if each.if_tainted]
    # Judged before any tool call, so that the context stands still through the turn.
    if more and not is_tainted(state, services, run, [], parts, tools.values()):
        more = []
    context, images = _context(
        state, services, run, toolset, "\n".join([*more, written.folded]).strip()
    )
    last = [("message", newest.text), ("context", f"\n\n{context}")]
    if tier.is_local or (not tools and tier.models[0].context_tokens <= _SMALL_MODEL_CONTEXT):
        # A small model goes on with whatever it read last, and nobody bills for its prompt.
        rules, last = _LOCAL_RULES, [("context", f"{context}\n\n"), last[0]]
        # It has no tool that takes an id, and would mistake such a line for the answer.
        feature_text = _ID_AND_DATE.sub("", feature_text)
    if tier.is_local:
        images = []

    messages: list[Wire] = [{"role": "system", "content": rules + persona + feature_text + log}]
    _extend(messages, (message for each in earlier for message in each.messages))
    stable = len(messages) - 1 if messages[-1]["role"] == "user" else len(messages)
    _extend(messages, [{"role": "user", "content": "".join(text for _, text in last)}])
    if images:
        messages[-1]["content"] = [{"type": "text", "text": messages[-1]["content"]}, *images]
    sections = [
        ("rules", rules),
        ("tools", json.dumps(schemas) if schemas else ""),
        ("personalities", persona),
        ("profile_and_indexes", feature_text),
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
        may_be_empty=run.is_scheduled,
        stable_messages=stable,
        tokens=sum(count_tokens(text) for _, text in sections),
    )
    tainted = is_tainted(state, services, run, rounds, parts, tools.values())
    return Prompt(request, sections, tainted)


def _extend(messages: list[Wire], more: Iterable[Wire]) -> None:
    """Append them so that user and assistant take turns, the user first, as many servers insist."""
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
    return section + _GAP if log.through < state["window_after"] else section


def _context(
    state: TurnState, services: Services, run: Run, tools: Toolset, folded: str
) -> tuple[str, list[Wire]]:
    """The part of the prompt that is new in every turn, and the message's images."""
    zone, budgets = services.memory.zone, services.budgets_of(state)
    # It stands before the turn's tool calls, so a clock that ticked would undo their caching.
    now = run.started + (datetime.now(UTC) - run.started) // _CLOCK_STEP * _CLOCK_STEP
    driver = _SCHEDULED if run.terms.schedule else _DRIVERS.get(run.terms.driver, "")
    lines = [f"Now: {stamp(now, zone)} ({zone})", driver]
    if instructions := state.get("instructions"):
        lines.append(f"The program that the owner writes through adds: {as_one_line(instructions)}")
    lines += map(as_one_line, state.get("notes", []))
    window = services.window(state)
    with services.memory.record.read() as db:
        lines += unfinished(db, run, window).lines
        guides = tool_stats.guides(db) if tools.listed else {}
        memories = quote_all(db, state.get("recalled", []), zone)
        message = load_item(db, run.id)
        enclosed = enclosed_in(db, message)
    if is_kept_outside(message):
        enclosed.insert(0, message)
    lines += (f"About {name}: {guide}" for name, guide in guides.items() if name in tools.listed)
    lines.append(as_one_line(tools.hint))
    # They were fitted to the budget, but the context may have turned out smaller since.
    while sum(map(count_tokens, memories)) > budgets.recall:
        memories.pop()
    if "recalled" in state:
        lines += ["Memories:", *memories] if memories else ["No memory matched."]
    shown = enclosed
    if "sandbox_exec" in tools.listed:
        paths, shown = _attached_files(enclosed)
        lines += paths
    lines += [*_enclosures(shown, budgets.tool_results // 2), folded]
    if state.get("put_back"):
        lines.append(_PUT_BACK)
    names = dict.fromkeys(filter(None, (DocumentDetail.of(each.detail).image for each in enclosed)))
    files = (services.memory.home.attachments / name for name in names)
    text = "<context>\n{}\n</context>".format("\n".join(filter(None, lines)))
    return text, [image_part(path) for path in files if path.is_file()]


def _attached_files(enclosed: list[Item]) -> tuple[list[str], list[Item]]:
    """Where the files are in the sandbox, and the items with tables' summaries for their rows."""
    details = {item.id: AttachmentDetail.of(item.detail) for item in enclosed}
    tables = {each.saved for each in details.values() if each.is_summary}
    lines = [
        f"Attached, and in your sandbox: {json.dumps(sandbox_path(name), ensure_ascii=False)}"
        for name in dict.fromkeys(filter(None, (each.saved for each in details.values())))
    ]
    if tables:
        lines.append(_LARGE_TABLE)
    rows = {key for key, each in details.items() if each.saved in tables and not each.is_summary}
    shown = [item for item in enclosed if item.kind != "document" or item.id not in rows]
    return lines, sorted(shown, key=lambda item: not details[item.id].is_summary)


def _enclosures(enclosed: list[Item], tokens: int) -> list[str]:
    lines = []
    for item in enclosed:
        if tokens < _LEAST_TOKENS:
            rest = f"#{item.id} to #{max(each.id for each in enclosed)}"
            return [*lines, f"The rest is {rest}. memory_recall searches it; memory_read shows it."]
        source = DocumentDetail.of(item.detail).file or item.speaker or "an attachment"
        lines.append(as_outside(item, excerpt(item, tokens), source))
        tokens -= count_tokens(lines[-1])
    return lines
