"""The nodes and topologies that the agent has proposed, for the owner to decide."""

import gradio as gr

from ...features.self_modify.change import Change
from ..markup import Markup, button, card, code, empty, join
from ..page import Page
from .section import Refresh

_NONE = "The agent has proposed no change to its own nodes or topology."
_WARNING = "It will run outside the sandbox, with your keys and memory. Install it?"


def build(page: Page) -> Refresh:
    panel = page.panel()

    def refresh(request: gr.Request) -> Markup:
        changes = page.agent(request).sandbox.changes.all()[::-1]
        newest = next((each for each in changes if each.status == "installed"), None)
        return join(_card(each, each is newest) for each in changes) or empty(_NONE)

    def decide(event: gr.EventData, request: gr.Request) -> Markup:
        sandbox = page.agent(request).sandbox
        if event.action == "revert":
            sandbox.changes.revert(int(event.id))
            gr.Info("Reverted. It applies after a restart.")
        else:
            gr.Info(sandbox.confirm_choice(str(int(event.id)), event.action == "approve"))
        return refresh(request)

    panel.click(decide, None, panel, show_progress="hidden")
    return Refresh(refresh, panel)


def _card(change: Change, can_revert: bool) -> Markup:
    is_waiting = change.status == "proposed"
    offered = {
        button("Install", "approve", id=change.id, style="primary", ask=_WARNING): is_waiting
        and change.passed,
        button("Reject", "reject", id=change.id): is_waiting,
        button("Revert", "revert", id=change.id, style="danger"): can_revert,
    }
    shown = [code(change.diff, "diff"), code(change.report)] * (is_waiting or can_revert)
    return card(
        f"Change {change.id}: {change.branch}",
        join(shown),
        meta=f"{change.status} · tests {'passed' if change.passed else 'failed'}",
        buttons=[each for each, is_offered in offered.items() if is_offered],
    )
