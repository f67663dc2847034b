"""Decides whether a prompt holds untrusted text. What the model then writes carries the mark."""

from collections.abc import Iterable

from ...record.items import PRIVATE, any_untrusted, load_item
from ...record.runs import journal, ledger
from ...record.runs.journal import Round, any_tainted
from ...record.runs.run import Run
from ...record.turns import enclosed_in
from ...tools.taint import Section, quotes_untrusted
from ...tools.tool import Tool
from ..services import Services
from ..state import TurnState
from .unfinished import unfinished


def is_tainted(
    state: TurnState,
    services: Services,
    run: Run,
    rounds: list[Round],
    sections: Iterable[Section],
    tools: Iterable[Tool],
) -> bool:
    """Whether the prompt holds untrusted text. Each part of `build_prompt` has its line here."""
    # A client's instructions and a node's notes come with no origin.
    if run.audience != PRIVATE or state.get("instructions") or state.get("notes"):
        return True
    if any_tainted(rounds) or not all(each.is_trusted for each in (*sections, *tools)):
        return True
    window = services.window(state)
    if any_untrusted(window.messages):
        return True
    if services.history.log(tuple(state["log"]), window.revision).tainted:
        return True
    if state.get("persona") and not services.memory.personalities.are_trusted():
        return True
    with services.memory.record.read() as db:
        message = load_item(db, run.id)
        if any_untrusted([message, *enclosed_in(db, message)]):
            return True
        if unfinished(db, run, window).tainted:
            return True
        return quotes_untrusted(db, services.recalled(db, state))


def state_is_tainted(state: TurnState, services: Services) -> bool:
    """Whether a prompt built from this state would hold untrusted text."""
    with services.memory.record.read() as db:
        run, rounds = ledger.get(db, state["message"]), journal.read(db, state["message"])
    tools = services.tools(state, run).listed.values()
    return is_tainted(state, services, run, rounds, services.sections(state, run), tools)
