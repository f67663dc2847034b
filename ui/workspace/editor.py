"""The file tree and the editor."""

from itertools import islice
from pathlib import PurePosixPath
from typing import Any

import gradio as gr

from ...config.errors import InputError
from ...tools.sandbox.workspace import Workspace
from ..markup import Markup, render
from ..page import Page
from .section import Refresh

LISTED = 2_000
EDITED_BYTES = 1_000_000

_LANGUAGES = {"py": "python", "js": "javascript", "ts": "typescript", "md": "markdown"}
_LANGUAGES |= {"sh": "shell", "yml": "yaml", "h": "c"}
_LANGUAGES |= {name: name for name in ("html", "css", "json", "yaml", "sql", "c", "cpp")}

Opened = tuple[str, str]
"""The open file's path, and its text when it was read."""


def build(page: Page) -> Refresh:
    opened = gr.State(("", ""))
    with gr.Row():
        with gr.Column(scale=1, min_width=220):
            tree = page.panel()
        with gr.Column(scale=3, min_width=300):
            path = gr.Textbox(
                label="Path", placeholder="Choose a file, or type a new name", max_lines=1
            )
            text = gr.Code(label="Text", lines=18, max_lines=28, interactive=True, buttons=[])
            with gr.Row():
                save_button = gr.Button("Save", variant="primary", min_width=100)
                delete_button = gr.Button("Delete", min_width=100)
    agreed = gr.Checkbox(visible=False)
    everything = [tree, path, text, opened]

    def files(request: gr.Request) -> Workspace:
        return page.agent(request).sandbox.files

    def open_path(name: str, request: gr.Request) -> tuple[Any, ...]:
        content, name = files(request).read(name, EDITED_BYTES), files(request).relative(name)
        editor = gr.update(value=content, language=_LANGUAGES.get(PurePosixPath(name).suffix[1:]))
        return _tree(files(request), name), name, editor, (name, content)

    def open_pressed(event: gr.EventData, request: gr.Request) -> tuple[Any, ...]:
        return open_path(event.file, request)

    def save(name: str, content: str | None, was: Opened, request: gr.Request) -> tuple[Any, ...]:
        name = _save(files(request), name.strip(), content or "", was)
        gr.Info("Saved.", duration=2)
        return open_path(name, request)

    def delete(name: str, is_sure: bool, request: gr.Request) -> Any:
        if not is_sure:
            return gr.skip()
        files(request).delete(name)
        return _tree(files(request), ""), "", "", ("", "")

    def refresh(was: Opened, request: gr.Request) -> Markup:
        return _tree(files(request), was[0])

    tree.click(open_pressed, None, everything, show_progress="hidden")
    path.submit(open_path, path, everything, show_progress="hidden")
    save_button.click(save, [path, text, opened], everything, show_progress="hidden")
    asking = "(name) => [name, !!name && confirm(`Delete ${name}?`)]"
    delete_button.click(delete, [path, agreed], everything, js=asking, show_progress="hidden")
    return Refresh(refresh, tree, [opened])


def _save(workspace: Workspace, path: str, text: str, opened: Opened) -> str:
    if not (path := workspace.relative(path)):
        raise InputError("Give the file a path first.")
    if len(text.encode(errors="replace")) > EDITED_BYTES:
        raise InputError(f"The editor takes {EDITED_BYTES:,} bytes. Nothing was saved.")
    if workspace.exists(path):
        if path != opened[0]:
            raise InputError("A file has that path already. Open it first, or choose another.")
        if workspace.read(path) != opened[1]:
            raise InputError("The file has changed since you opened it. Save under another path.")
    workspace.write(path, _shaped_like(opened[1], text))
    return path


def _shaped_like(original: str, edited: str) -> str:
    """Gradio's editor drops carriage returns, and the space around the text."""
    if "\r\n" in original and "\r" not in edited:
        edited = edited.replace("\n", "\r\n")
    if not (original.strip() and edited.strip()):
        return edited
    before, _, after = original.partition(original.strip())
    return before + edited + after * (not edited.endswith("\n"))


def _tree(workspace: Workspace, current: str) -> Markup:
    entries, tree = list(islice(workspace.files(), LISTED + 1)), {}
    for entry in entries[:LISTED]:
        folder = tree
        for name in entry.path.split("/"):
            folder = folder.setdefault(name, {})
    return render("file_tree", tree=tree, current=current, is_cut=len(entries) > LISTED)
