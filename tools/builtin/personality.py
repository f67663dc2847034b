"""Tools with which the model takes on and rewrites personalities."""

from ...memory.personalities import COMMON
from ..taint import Objection
from ..tool import Arguments, Tool, ToolContext, no_objection


def personality_load(context: ToolContext, name: str) -> str:
    """Take on one of the listed personalities in this thread, in place of the one loaded before.

    Load "common" to go back to it alone.
    """
    personality = context.memory.personalities.get(name)
    context.personalities[:] = [] if personality.name == COMMON else [personality.name]
    context.loads_personality = True
    return f"{personality.name} is loaded:\n{personality.body}"


def personality_update(
    context: ToolContext, name: str, new_text: str, old_text: str = "", description: str = ""
) -> str:
    """Save a lasting instruction from the owner about how you should behave.

    new_text replaces old_text in the personality, or is appended if old_text is empty. A new name
    makes a new personality; give it a one-line description of when to load it. If you can,
    append the owner's own sentence, copied exactly: other words may need their approval.
    """
    context.memory.personalities.update(name, new_text, old_text, description)
    return f"{name} is saved."


def _objection_to_update(context: ToolContext, arguments: Arguments) -> Objection | None:
    """None for pinning one of the owner's own sentences to a personality that exists."""
    only_appends = not (arguments["old_text"] or arguments["description"])
    exists = arguments["name"] in context.memory.personalities.all()
    if only_appends and exists and context.taint.is_owners_sentence(arguments["new_text"]):
        return None
    return Objection("It changes the model's standing instructions.", each_time=True)


TOOLS = (
    # Loading only chooses among texts that the owner has written or seen.
    Tool.of(personality_load, risk="memory", external=False, core=True, guard=no_objection),
    Tool.of(
        personality_update, risk="memory", external=False, core=True, guard=_objection_to_update
    ),
)
