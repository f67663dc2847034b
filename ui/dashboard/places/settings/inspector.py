"""The inspector: the running topology, a turn's prompts, its recall, and its checkpoints."""

from collections import defaultdict

from .....agent import MAIN, Agent, EverthreadError, Message, score_parts
from ...forms import CurrentAgent
from ...markup import Markup, render
from ...page import ViewRouter

router = ViewRouter()

_PAGE_MESSAGES = 40
_TURNS_OFFERED, _CANDIDATES = 8, 30
_SECTIONS = {
    "profile_and_indexes": "pins and profile",
    "log": "notes on earlier talk",
    "history": "recent messages",
    "context": "clock and memories",
    "tool_calls": "tool calls",
}


@router.view("settings/inspector", "Inspector", order=75, live=False)
def turn() -> Markup:
    return render("inspector/turn")


@router.view("settings/inspector/prompt")
def prompt(agent: CurrentAgent, thread: str = MAIN, at: str = "", request: int = 0) -> Markup:
    try:
        trace = agent.threads.trace(thread, at or None)
    except EverthreadError:
        trace = None
    number = min(max(request, 0), len(trace.requests) - 1) if trace else 0
    return render(
        "inspector/prompt",
        trace=trace,
        number=number,
        parts=agent.memory.traces.text_of(trace.message_id, number) if trace else [],
        sections=_SECTIONS,
        asked=_asked(agent, thread)[:_TURNS_OFFERED],
    )


@router.view("settings/inspector/recall", live=False)
def recall(agent: CurrentAgent, thread: str = MAIN, q: str = "") -> Markup:
    """With no question, the recall of the thread's last turn."""
    question, ranked = q.strip(), []
    if question:
        ranked = agent.inspection.recall(question)
    elif asked := _asked(agent, thread):
        question, ranked = asked[0].text, agent.inspection.recall_of_turn(asked[0].id)
    scored = [(each, score_parts(each.signals)) for each in ranked[:_CANDIDATES]]
    return render("inspector/recall", q=q, question=question, scored=scored, total=len(ranked))


@router.view("settings/inspector/checkpoints")
def checkpoints(agent: CurrentAgent, thread: str = MAIN, before: str = "") -> Markup:
    messages = _history(agent, thread, before or None)
    forks = defaultdict(list)
    for each in reversed(agent.threads.all()):
        forks[each.forked_from].append(each)
    turns: list[list[Message]] = []
    for message in messages:
        if message.role == "assistant" and turns and turns[-1][-1].role == "user":
            turns[-1].append(message)
        else:
            turns.append([message])
    return render(
        "inspector/checkpoints",
        thread=thread,
        turns=turns[::-1],
        older=messages[0].id if len(messages) == _PAGE_MESSAGES else None,
        roots=[each for each in forks[None] if each.name in forks or each.name == thread],
        forks=forks,
    )


def _asked(agent: Agent, thread: str) -> list[Message]:
    """The owner's latest messages, the newest first."""
    return [each for each in reversed(_history(agent, thread)) if each.role == "user"]


def _history(agent: Agent, thread: str, before: str | None = None) -> list[Message]:
    exists = agent.threads.exists(thread)
    return agent.threads.history(thread, _PAGE_MESSAGES, before) if exists else []
