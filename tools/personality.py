"""Tools with which the model takes on and rewrites personalities."""

from ..memory.personalities import COMMON
from .tool import ToolContext


def personality_load(context: ToolContext, name: str) -> str:
    """Take on one of the listed personalities in this thread, in place of the one loaded before.

    Load "common" to go back to it alone.
    """
    personality = context.memory.personalities.get(name)
    context.personalities[:] = [] if personality.name == COMMON else [personality.name]
    return f"{personality.name} is loaded:\n{personality.body}"


def personality_update(
    context: ToolContext, name: str, new_text: str, old_text: str = "", description: str = ""
) -> str:
    """Save a lasting instruction from the owner about how you should behave.

    new_text replaces old_text in the personality, or is appended if old_text is empty. A new name
    makes a new personality; give it a one-line description of when to load it.
    """
    context.memory.personalities.update(name, new_text, old_text, description)
    return f"{name} is saved."
