"""The Import tab: a drop zone for exports and documents, and the way out."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gradio as gr

from ....agent import Agent, DateOrderNeeded, ImportReport
from ....agent.messaging import presenters
from ....config.errors import EverthreadError, InputError
from ..markup import Markup, button, card, empty, join, plain, table
from ..page import TabPage

TITLE, ORDER = "Import", 70

_ORDERS = [
    ("As the file shows", ""),
    ("Day first", "dmy"),
    ("Month first", "mdy"),
    ("Year first", "ymd"),
]
_IMPORT_HELP = (
    "Exports of ChatGPT, Claude, Telegram or WhatsApp as you downloaded them, Claude Code "
    "transcripts, message lists, notes and documents. Importing again adds only what is new."
)
_REPLACE = "Replace earlier uploads of the same name"
_LEARNING = "You are shown the cost of a large import first. Unticked, it is only searchable"
_EXPORT_HELP = "All that the agent remembers, as Markdown and JSON Lines, without settings or keys."


def build(page: TabPage) -> None:
    def import_files(
        files: list[str] | None,
        me: str,
        order: Any,
        replace: bool,
        learn: bool,
        request: gr.Request,
        bar: gr.Progress = gr.Progress(),  # noqa: B008
    ) -> tuple[str, Any]:
        if not files:
            return empty("Drop a file first."), gr.skip()
        agent = page.agent(request)
        try:
            with _at_stable_paths(agent, files) as paths:
                reports = agent.memory.import_files(
                    paths,
                    me=me.strip() or None,
                    date_order=order or None,
                    same_name="replace" if replace else "keep",
                    extract=None if learn else False,
                    wait=False,
                    progress=_progress_to(bar),
                )
        except EverthreadError as error:
            asks = isinstance(error, DateOrderNeeded)
            text = f"{error.question}. Choose the order, and import again." if asks else str(error)
            return card("Not imported", plain(_without_folder(agent, text))), gr.skip()
        if any(each.notes for each in reports):  # They ask for a repeat, so the files stay.
            return _results(agent, reports), gr.skip()
        for file in files:
            Path(file).unlink(missing_ok=True)
        return _results(agent, reports), None

    def mine(request: gr.Request) -> str:
        page.agent(request).memory.permit_extraction()
        return empty("They are being mined in the background.")

    def export(request: gr.Request, bar: gr.Progress = gr.Progress()) -> Any:  # noqa: B008
        agent = page.agent(request)
        agent.home.uploads.mkdir(mode=0o700, exist_ok=True)
        place = agent.home.uploads / "export" / agent.home.root.name
        place.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=place) as folder:
            agent.transfer.export(folder, _progress_to(bar))
            path = shutil.make_archive(str(place / "everthread-export"), "zip", folder)
        return gr.File(path, visible=True)

    with gr.Row():
        with gr.Column(scale=3):
            page.panel(card("Bring your history in", plain(_IMPORT_HELP)))
            files = gr.File(file_count="multiple", show_label=False, elem_id="import-files")
            me = gr.Textbox(label="Your name in these chats", info="For WhatsApp and Telegram")
            order = gr.Radio(_ORDERS, value="", label="Dates like 01/02/24")
            replace = gr.Checkbox(label=_REPLACE, info="Otherwise both stay")
            learn = gr.Checkbox(True, label="Let the model learn from it", info=_LEARNING)
            start = gr.Button("Import", variant="primary")
            results = page.panel(min_height=80, elem_id="import-results")
        with gr.Column(scale=2):
            page.panel(card("Take it all out", plain(_EXPORT_HELP)))
            export_button = gr.Button("Export")
            archive = gr.File(label="Your export", visible=False, interactive=False)
    imported = start.click(
        import_files, [files, me, order, replace, learn], [results, files], show_progress_on=results
    )
    imported.then(lambda: False, None, replace)  # It is agreed to for one import only.
    results.click(mine, None, results)
    export_button.click(export, None, archive, show_progress_on=results)


@contextmanager
def _at_stable_paths(agent: Agent, files: list[str]) -> Iterator[list[Path]]:
    """Move the uploads for a while to paths made of their names alone.

    A document is known by its path, and an upload's path changes with its content.
    """
    folder = agent.home.uploads / "import"
    folder.mkdir(exist_ok=True)
    moved: dict[Path, Path] = {}
    try:
        for file in map(Path, dict.fromkeys(files)):
            if not file.exists():
                raise InputError(f"{file.name} is no longer here. Drop it again.")
            # Exports share names, such as result.json.
            place = file if (folder / file.name) in moved.values() else folder / file.name
            moved[file] = file.replace(place)
        yield list(moved.values())
    finally:
        for file, place in moved.items():
            if place.exists():
                place.replace(file)


def _progress_to(bar: gr.Progress) -> Callable[[str, int, int], Any]:
    return lambda stage, done, total: bar(done / (total or 1), stage)


def _without_folder(agent: Agent, text: str) -> str:
    return re.sub(re.escape(str(agent.home.uploads)) + r"[\\/]\w+[\\/]", "", text)


def _results(agent: Agent, reports: list[ImportReport]) -> Markup:
    cards = []
    for each in reports:
        counts = {"imported": each.imported, **each.others}
        counts |= {f"skipped: {why}": count for why, count in each.skipped.items()}
        rows = [
            (f"{count:,}", what) for what, count in counts.items() if count or what == "imported"
        ]
        notes = (
            note.replace("--me", "your name").replace("--replace", f"“{_REPLACE}”")
            for note in each.notes
        )
        body = join([table(["How many", "What"], rows), *map(plain, [*notes, *each.named])])
        threads = f" · {len(each.threads):,} threads" if len(each.threads) > 1 else ""
        cards.append(card(_without_folder(agent, each.path), body, meta=each.format + threads))
    cards.append(empty(presenters.SEARCHABLE_SOON))
    if agent.memory.extracts and (cost := agent.memory.extraction_estimate()).texts:
        price = f"{presenters.estimate(cost)} The newest are mined first."
        cards.append(card("Mine them for facts?", plain(price), buttons=[button("Mine", "mine")]))
    return join(cards)
