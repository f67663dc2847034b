"""The one policy: which tools a run is offered, and which of its calls need the owner's word."""

from collections.abc import Collection

from ..record.items import PRIVATE
from ..record.runs.approvals import ANYWHERE, NOWHERE, ON_SITE, Question, grant_of
from ..record.runs.run import WORK, Run
from .taint import Objection, Taint
from .tool import Arguments, Risk, Tool, ToolContext, no_objection

BY_OWNER = "owner"
WITH_OUTSIDE_TEXT = "outside text"

_RISKS = {
    "memory": "It changes memory.",
    "outward": "It sends or changes something outside.",
    "destructive": "It erases or overwrites something, and there is no undo.",
    "unknown": "What it does is not known.",
}
_BY_JOB = "A job asks for it, not you."
_TAINTED = "The model has text from outside in view, which may have suggested it."
_EACH_TIME = "You are asked this each time."


def is_offered(tool: Tool, run: Run) -> bool:
    if run.terms.tools is not None and tool.name not in run.terms.tools:
        return False
    if tool.offered_to == "scheduled":
        return run.is_scheduled
    if run.terms.driver == "other":
        return tool.offered_to == "anyone"
    if tool.offered_to == "work":
        return run.terms.topology == WORK and run.audience == PRIVATE
    return run.audience == PRIVATE or tool.offered_to != "private"


def question_for(
    tool: Tool,
    arguments: Arguments,
    run: Run,
    context: ToolContext,
    allowed: Collection[tuple[str, str]],
) -> Question | None:
    """What to ask the owner about a call. None if it runs unasked."""
    risk, taint = tool.risk_of(arguments), context.taint
    by_job = run.terms.driver != "owner"
    objection = _objection(tool, arguments, context) if taint.tainted else None
    if _is_harmless(risk, run) and not objection:
        return None
    reasons = [objection.reason if objection else _RISKS[risk]]
    if by_job:
        reasons.append(_BY_JOB)
    if taint.tainted:
        reasons.append(_TAINTED)
    if objection and objection.each_time:
        return Question(risk, None, NOWHERE, " ".join([*reasons, _EACH_TIME]))
    if _is_allowed(tool, run, taint, allowed):
        return None
    if tool.site:
        site = tool.site(arguments)
        if grant_of(tool.name, site) in run.terms.grants:
            return None
        return Question(risk, None, ON_SITE + site, " ".join([f"The site is {site}.", *reasons]))
    clean, tainted = _situations(run, taint)
    return Question(risk, tool.family, tainted if taint.tainted else clean, " ".join(reasons))


def needs_approval(
    tool: Tool, context: ToolContext, allowed: Collection[tuple[str, str]]
) -> bool | None:
    """Whether a call of the tool would need it now. None if that depends on the arguments."""
    run, taint = context.run, context.taint
    is_judged = taint.tainted and bool(tool.fetches or tool.guard not in (None, no_objection))
    if _is_allowed(tool, run, taint, allowed):
        return None if is_judged else False
    if callable(tool.risk):
        return None
    if not _is_harmless(tool.risk, run):
        return True
    return None if is_judged else taint.tainted and bool(_objection(tool, {}, context))


def _is_harmless(risk: Risk, run: Run) -> bool:
    return risk in ("read", "contained") or (risk == "memory" and run.terms.driver == "owner")


def _is_allowed(tool: Tool, run: Run, taint: Taint, allowed: Collection[tuple[str, str]]) -> bool:
    """Whether a grant of the run's, or an answer of "always", covers the tool."""
    clean, tainted = _situations(run, taint)
    covering = {tainted, ANYWHERE} if taint.tainted else {clean, tainted, ANYWHERE}
    names = {tool.name, tool.family}
    return not names.isdisjoint(run.terms.grants) or any(
        name in names and situation in covering for name, situation in allowed
    )


def _objection(tool: Tool, arguments: Arguments, context: ToolContext) -> Objection | None:
    """What speaks against a call only because untrusted text was in view."""
    if tool.guard:
        return tool.guard(context, arguments)
    if tool.fetches:
        return context.taint.objection_to_fetching(tool.fetches)
    return Objection(_RISKS["memory"]) if tool.risk_of(arguments) == "memory" else None


def _situations(run: Run, taint: Taint) -> tuple[str, str]:
    """Where an answer of "always" holds: if given with no outside text in view, and with some."""
    if run.terms.driver == "owner":
        return BY_OWNER, WITH_OUTSIDE_TEXT
    job = f"task {run.id}" if run.parent_id else f"job {taint.message.speaker}"
    return job, f"{job}, {WITH_OUTSIDE_TEXT}"
