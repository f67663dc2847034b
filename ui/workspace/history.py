"""The workspace's git diff, commit and history."""

import gradio as gr

from ...agent import EverthreadError
from ..markup import Markup, button, card, code, empty, join
from ..page import Page
from .section import Refresh


def build_uncommitted(page: Page) -> Refresh:
    with gr.Row(elem_classes="et-controls"):
        message = gr.Textbox(label="Commit message", max_lines=1, scale=4)
        commit_button = gr.Button("Commit all", variant="primary", scale=0, min_width=130)
    panel = page.panel()

    def refresh(request: gr.Request) -> Markup:
        sandbox = page.agent(request).sandbox
        try:
            diff = sandbox.wait(sandbox.git.diff())
        except EverthreadError as error:
            return empty(str(error))
        return code(diff, "diff") if diff else empty("Everything is committed.")

    def commit(text: str, request: gr.Request) -> tuple[str, Markup]:
        sandbox = page.agent(request).sandbox
        sandbox.wait(sandbox.git.commit(text))
        return "", refresh(request)

    gr.on([commit_button.click, message.submit], commit, message, [message, panel])
    return Refresh(refresh, panel)


def build_commits(page: Page) -> Refresh:
    panel = page.panel()

    def listing(request: gr.Request, shown: str = "") -> Markup:
        agent = page.agent(request)
        sandbox, cards = agent.sandbox, []
        try:
            for commit in sandbox.wait(sandbox.git.history()):
                is_shown, time = commit.id == shown, commit.time.astimezone(agent.memory.zone)
                diff = code(sandbox.wait(sandbox.git.show(shown)), "diff") if is_shown else ""
                toggle = button(
                    "Hide" if is_shown else "Diff", "show", id=commit.id * (not is_shown)
                )
                meta = f"{commit.id} · {commit.author} · {time:%Y-%m-%d %H:%M}"
                cards.append(card(commit.subject, diff, meta=meta, buttons=[toggle]))
        except EverthreadError as error:
            return empty(str(error))
        return join(cards) or empty("There are no commits yet.")

    def refresh(request: gr.Request) -> Markup:
        return listing(request)

    def show(event: gr.EventData, request: gr.Request) -> Markup:
        return listing(request, event.id)

    panel.click(show, None, panel, show_progress="hidden")
    return Refresh(refresh, panel)
