"""Commands that import histories and documents, and mine them for facts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..config.errors import SettingsError
from .command import Commands, CurrentAgent, CurrentHome, JsonOption, YesOption, opened
from .jobs import run_and_report
from .output import confirm, inert, is_interactive, presenters, progress_bar, report, tell

if TYPE_CHECKING:
    from ..agent import ImportReport

app = Commands()

_LONG_WAIT_TEXTS = 5_000


@app.command("import")
def import_(
    home: CurrentHome,
    paths: Annotated[
        list[Path], typer.Argument(help="Exports, histories or documents: files, ZIPs or folders.")
    ],
    me: Annotated[str | None, typer.Option(help="Your own name among the speakers.")] = None,
    date_order: Annotated[
        str | None, typer.Option(help="dmy, mdy or ymd, where a file's dates do not show it.")
    ] = None,
    extract: Annotated[
        bool | None, typer.Option(help="Mine it for facts, or keep it from all background work.")
    ] = None,
    include_erased: Annotated[
        bool, typer.Option("--include-erased", help="Bring back what you erased from these.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace a document of the same path, however unlike.")
    ] = False,
    trust: Annotated[
        bool, typer.Option("--trust", help="Restore an export's code and permissions too.")
    ] = False,
    wait: Annotated[
        bool, typer.Option(help="Whether to wait for vectors, or leave them to `serve`.")
    ] = True,
    as_json: JsonOption = False,
) -> None:
    """Import histories and documents, or restore an export. A repeat adds nothing twice."""
    options = {"me": me, "include_erased": include_erased, "trust": trust, "wait": False}
    options["same_name"] = "replace" if replace else "update"
    # A yes is given below, once its cost has been shown.
    options["extract"] = False if extract is False else None
    with opened(home) as agent:
        reports = _import_asking(agent, paths, date_order, options)
        report(as_json, reports, presenters.imports(reports))
        if wait:
            if sum(each.imported for each in reports) >= _LONG_WAIT_TEXTS:
                tell(f"{presenters.SEARCHABLE_SOON} Ctrl-C is safe.")
            with progress_bar() as progress:
                agent.memory.finish_indexing(progress)
        if extract is not False:
            _offer_extraction(agent, extract)
        elif any(each.imported and each.kind != "export" for each in reports):
            tell("No background work shows the new texts to a model, until you run `extract`.")
        else:
            tell("--no-extract changed nothing: what was stored before keeps its earlier choice.")


@app.command()
def extract(agent: CurrentAgent, yes: YesOption = False, as_json: JsonOption = False) -> None:
    """Mine all that waits for facts now, large imports included."""
    if not agent.memory.extracts:
        raise SettingsError("Extraction needs memory.facts and a model. Run `everthread setup`.")
    if (estimate := agent.memory.extraction_estimate(declined_too=True)).texts:
        confirm(f"{presenters.estimate(estimate)} Go on?", yes)
    agent.memory.permit_extraction(declined_too=True)
    run_and_report(agent, as_json)


def _import_asking(
    agent: CurrentAgent, paths: list[Path], date_order: Any, options: dict[str, Any]
) -> "list[ImportReport]":
    from ..agent import DateOrderNeeded

    try:
        with progress_bar() as progress:
            return agent.memory.import_files(
                paths, date_order=date_order, progress=progress, **options
            )
    except DateOrderNeeded as error:
        if date_order or not is_interactive():
            raise
        answer = typer.prompt(inert(f"{error.question}. Which is it"), err=True)
        return _import_asking(agent, paths, answer.strip().lower(), options)


def _offer_extraction(agent: CurrentAgent, extract: bool | None) -> None:

    if not (estimate := agent.memory.extraction_estimate()).texts:
        return
    tell(presenters.estimate(estimate))
    asking = extract is None and agent.memory.extracts and is_interactive()
    if extract or (asking and typer.confirm("Mine them in the background?", err=True)):
        agent.memory.permit_extraction()
    else:
        if asking:
            agent.memory.decline_extraction()
        tell("They are searchable as they are. `everthread extract` mines them.")
