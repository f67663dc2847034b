"""Gives the model its personality."""

from langgraph.runtime import Runtime

from ..memory.personalities import COMMON
from ..models.tokens import head_within
from ..record.items import PRIVATE
from .events import Notice
from .services import Services
from .state import TurnState, TurnUpdate


def personality_inject(state: TurnState, runtime: Runtime[Services]) -> TurnUpdate:
    """Load `common` and the thread's own personality from their files, and list the others."""
    services = runtime.context
    if not services.settings.memory.personalities or state["audience"] != PRIVATE:
        return {}
    found = services.memory.personalities.all()
    loaded = [found[name] for name in (COMMON, *state["personalities"]) if name in found]
    parts = [f'<personality name="{each.name}">\n{each.body}\n</personality>' for each in loaded]
    others = [f"- {each.name}: {each.description}" for each in found.values() if each not in loaded]
    if others and services.has_tools(state):
        parts.append(
            "\n".join(["Other personalities, for personality_load when one fits:", *others])
        )
    whole = "\n\n".join(parts)
    persona = head_within(whole, services.budgets_of(state).personalities)
    if persona != whole:
        runtime.stream_writer(
            Notice("The personalities are too long for this model, and were cut.")
        )
    return {"persona": persona}
