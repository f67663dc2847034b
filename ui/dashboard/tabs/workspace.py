"""The Workspace tab: the files that the agent uses, their history, and its proposed changes."""

from itertools import islice
from pathlib import PurePosixPath
from typing import Any

import gradio as gr

from ....config.errors import EverthreadError, InputError
from ....features.self_modify.changes import Change
from ....tools.sandbox.workspace import Workspace
from ..markup import Markup, button, card, code, empty, join, render
from ..page import TabPage

TITLE, ORDER = "Workspace", 60

LISTED = 2_000
EDITED_BYTES = 1_000_000

_LANGUAGES = {"py": "python", "js": "javascript", "ts": "typescript", "md": "markdown"}
_LANGUAGES |= {"sh": "shell", "yml": "yaml", "h": "c"}
_LANGUAGES |= {name: name for name in ("html", "css", "json", "yaml", "sql", "c", "cpp")}
_NONE = "The agent has proposed no change to its own nodes or topology."
_WARNING = "It will run outside the sandbox, with your keys and memory. Install it?"

Opened = tuple[str, str]
"""The open file's path, and its text when it was read."""


def build(page: TabPage) -> None:
    with gr.Tabs():
        with gr.Tab("Files") as section:
            _build_editor(page, section)
        # Git would start the sandbox, so its sections are not filled when the tab opens.
        with gr.Tab("Uncommitted") as section:
            _build_uncommitted(page, section)
        with gr.Tab("Commits") as section:
            _build_commits(page, section)
        with gr.Tab("Changes to the agent") as section:
            _build_changes(page, section)


def _build_editor(page: TabPage, section: gr.Tab) -> None:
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
    gr.on([section.select, page.tab.select], refresh, opened, tree, show_progress="hidden")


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
    """Put back the carriage returns and outer space that Gradio's editor drops."""
    if "\r\n" in original and "\r" not in edited:
        edited = edited.replace("\n", "\r\n")
    if not (original.strip() and edited.strip()):
        return edited
    before, _, after = original.partition(original.strip())
    return before + edited if edited.endswith("\n") else before + edited + after


def _tree(workspace: Workspace, current: str) -> Markup:
    entries, tree = list(islice(workspace.files(), LISTED + 1)), {}
    for entry in entries[:LISTED]:
        folder = tree
        for name in entry.path.split("/"):
            folder = folder.setdefault(name, {})
    return render("file_tree", tree=tree, current=current, is_cut=len(entries) > LISTED)


def _build_uncommitted(page: TabPage, section: gr.Tab) -> None:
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
    section.select(refresh, None, panel, show_progress="hidden")


def _build_commits(page: TabPage, section: gr.Tab) -> None:
    panel = page.panel()

    def listing(request: gr.Request, shown: str = "") -> Markup:
        agent = page.agent(request)
        sandbox, cards = agent.sandbox, []
        try:
            for commit in sandbox.wait(sandbox.git.history()):
                is_shown, time = commit.id == shown, commit.time.astimezone(agent.memory.zone)
                diff = code(sandbox.wait(sandbox.git.show(shown)), "diff") if is_shown else ""
                toggle = button(
                    "Hide" if is_shown else "Diff", "show", id="" if is_shown else commit.id
                )
                meta = f"{commit.id} · {commit.author} · {time:%Y-%m-%d %H:%M}"
                cards.append(card(commit.subject, diff, meta=meta, buttons=[toggle]))
        except EverthreadError as error:
            return empty(str(error))
        return join(cards) or empty("There are no commits yet.")

    def show(event: gr.EventData, request: gr.Request) -> Markup:
        return listing(request, event.id)

    panel.click(show, None, panel, show_progress="hidden")
    section.select(listing, None, panel, show_progress="hidden")


def _build_changes(page: TabPage, section: gr.Tab) -> None:
    panel = page.panel()

    def refresh(request: gr.Request) -> Markup:
        changes = page.agent(request).changes.all()[::-1]
        newest = next((each for each in changes if each.status == "installed"), None)
        return join(_change_card(each, each is newest) for each in changes) or empty(_NONE)

    def decide(event: gr.EventData, request: gr.Request) -> Markup:
        agent = page.agent(request)
        if event.action == "revert":
            agent.changes.revert(int(event.id))
            gr.Info("Reverted. It applies after a restart.")
        else:
            gr.Info(agent.resolve(f"changes:{int(event.id)}", event.action == "approve"))
        return refresh(request)

    panel.click(decide, None, panel, show_progress="hidden")
    gr.on([section.select, page.tab.select], refresh, None, panel, show_progress="hidden")


def _change_card(change: Change, can_revert: bool) -> Markup:
    is_waiting = change.status == "proposed"
    buttons = []
    if is_waiting and change.passed:
        buttons.append(button("Install", "approve", id=change.id, style="primary", ask=_WARNING))
    if is_waiting:
        buttons.append(button("Reject", "reject", id=change.id))
    if can_revert:
        buttons.append(button("Revert", "revert", id=change.id, style="danger"))
    return card(
        f"Change {change.id}: {change.branch}",
        join([code(change.diff, "diff"), code(change.report)]) if buttons else "",
        meta=f"{change.status} · tests {'passed' if change.passed else 'failed'}",
        buttons=buttons,
    )
