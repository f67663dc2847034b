"""The one policy: which tools a run is offered, and which of its calls need the owner's word."""

from collections.abc import Collection

from ..memory.record.items import PRIVATE
from ..memory.runs.approvals import ANYWHERE, Question
from ..memory.runs.run import Run
from .exposure import Exposure, words_in
from .tool import Arguments, Tool

BY_OWNER = "owner"
WITH_OUTSIDE_TEXT = "outside text"

_FOR_ANYONE = {"web_search"}
_BEFORE_A_GROUP = {*_FOR_ANYONE, "web_fetch", "memory_recall", "memory_read", "memory_remember"}
_RISKS = {
    "memory": "It changes memory.",
    "outward": "It sends or changes something outside.",
    "destructive": "It erases or overwrites something, and there is no undo.",
    "unknown": "What it does is not known.",
}


def is_offered(tool: Tool, run: Run) -> bool:
    if run.terms.tools is not None and tool.name not in run.terms.tools:
        return False
    if run.terms.driver == "other":
        return tool.name in _FOR_ANYONE
    return run.audience == PRIVATE or tool.name in _BEFORE_A_GROUP


def is_swayed(tool: Tool, arguments: Arguments, exposure: Exposure) -> bool:
    """Whether someone other than the owner may have put the model up to this call."""
    if exposure.raw:
        return True
    if tool.fetches:
        return exposure.points_to(str(arguments.get(tool.fetches, "")))
    return tool.risk_of(arguments) not in ("read", "contained") and any(
        exposure.sways(words_in(value)) for value in arguments.values() if _is_prose(value)
    )


def question_for(
    tool: Tool,
    arguments: Arguments,
    run: Run,
    exposure: Exposure,
    allowed: Collection[tuple[str, str]],
) -> Question | None:
    """None if the call runs unasked."""
    risk, swayed = tool.risk_of(arguments), is_swayed(tool, arguments, exposure)
    by_job = run.terms.driver != "owner"
    if swayed and tool.fetches and not exposure.supplied(str(arguments.get(tool.fetches, ""))):
        reason = "Neither you nor a result gave this address, and an address can carry data out."
    elif risk in ("read", "contained") or (
        risk == "memory" and not by_job and (not swayed or _is_owners(tool, arguments, exposure))
    ):
        return None
    else:
        reason = _RISKS[risk]
    situation = WITH_OUTSIDE_TEXT if swayed else BY_OWNER
    holding = {situation, WITH_OUTSIDE_TEXT}
    if by_job:
        job = f"job {exposure.message.speaker}"
        situation = f"{job}, {WITH_OUTSIDE_TEXT}" if swayed else job
        holding = {situation, f"{job}, {WITH_OUTSIDE_TEXT}"}
        reason += " A job asks for it, not you."
    names = {tool.name, tool.family}
    if not names.isdisjoint(run.terms.grants) or any(
        name in names and where in {*holding, ANYWHERE} for name, where in allowed
    ):
        return None
    warning = " The model has read text from outside, which may have suggested it." * swayed
    return Question(risk, tool.family, situation, reason + warning)


def _is_owners(tool: Tool, arguments: Arguments, exposure: Exposure) -> bool:
    if tool.name == "memory_remember":  # It stores what the owner did not say as `external`.
        return True
    return tool.name != "personality_update" and exposure.quotes_owner(words_in(arguments))


def _is_prose(value: object) -> bool:
    """A name such as "common" or a date is in many texts, and shows nothing."""
    text = words_in(value)
    return len(text.split()) > 1 or "@" in text or "/" in text or not text.isascii()
