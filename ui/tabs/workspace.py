"""The Workspace tab: the files that the agent uses, their history, and its proposed changes."""

import gradio as gr

from ..page import Page
from ..workspace import changes, editor, history

TITLE = "Workspace"
ORDER = 60

_SECTIONS = {
    "Files": editor.build,
    "Uncommitted": history.build_uncommitted,
    "Commits": history.build_commits,
    "Changes to the agent": changes.build,
}


def build(page: Page) -> None:
    with gr.Tabs():
        for title, build_section in _SECTIONS.items():
            with gr.Tab(title) as section:
                refresh, outputs, inputs = build_section(page)
                section.select(refresh, inputs, outputs, show_progress="hidden")
                # Git would start the sandbox, so its sections wait until they are chosen.
                if build_section in (editor.build, changes.build):
                    page.on_open(refresh, outputs, inputs, shows_memory=False)
