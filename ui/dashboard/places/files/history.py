"""The workspace's commits, and the changes that the agent proposes to itself."""

from .....features.self_modify.changes import Change
from ...forms import CurrentAgent, FormField, FormResult
from ...markup import Markup, action, card, code, empty, join, render
from ...page import ViewRouter

router = ViewRouter()

_NONE = "The agent has proposed no change to its own nodes or topology."
_WARNING = "It will run outside the sandbox, with your keys and memory. Install it?"


# Git runs in the sandbox, which a page that is only left open should not keep busy.
@router.view("files/history", "History", order=50, live=False)
def history(agent: CurrentAgent, commit: str = "") -> Markup:
    sandbox = agent.sandbox
    return render(
        "files/history",
        uncommitted=sandbox.wait(sandbox.git.diff()),
        commits=sandbox.wait(sandbox.git.history()),
        shown=commit,
        diff=sandbox.wait(sandbox.git.show(commit)) if commit else "",
        zone=agent.memory.zone,
    )


@router.post("/workspace/commit")
def commit_all(agent: CurrentAgent, message: FormField = "") -> FormResult:
    agent.sandbox.wait(agent.sandbox.git.commit(message))
    return FormResult("Committed.")


@router.view("files/changes", "Changes to the agent", order=60)
def changes(agent: CurrentAgent) -> Markup:
    found = agent.changes.all()[::-1]
    newest = next((each for each in found if each.status == "installed"), None)
    return join(_change_card(each, each is newest) for each in found) or empty(_NONE)


@router.post("/changes/decide")
def decide(agent: CurrentAgent, id: FormField, accept: FormField = "") -> FormResult:
    return FormResult(agent.resolve(f"changes:{id}", bool(accept)))


@router.post("/changes/revert")
def revert(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.changes.revert(int(id))
    return FormResult("Reverted. It applies after a restart.")


def _change_card(change: Change, can_revert: bool) -> Markup:
    is_waiting = change.status == "proposed"
    buttons = []
    if is_waiting and change.passed:
        fields = {"id": change.id, "accept": "yes"}
        buttons.append(action("Install", "changes/decide", style="primary", ask=_WARNING, **fields))
    if is_waiting:
        buttons.append(action("Reject", "changes/decide", id=change.id))
    if can_revert:
        buttons.append(action("Revert", "changes/revert", id=change.id, style="danger"))
    return card(
        f"Change {change.id}: {change.branch}",
        join([code(change.diff, "diff"), code(change.report)]) if buttons else "",
        meta=f"{change.status} · tests {'passed' if change.passed else 'failed'}",
        buttons=buttons,
    )
