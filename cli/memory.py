"""Commands that put things into memory and get them out."""

import re
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .output import (
    JsonOption,
    YesOption,
    confirm,
    inert,
    is_interactive,
    progress_bar,
    report,
    tell,
)
from .session import opened

if TYPE_CHECKING:
    from ..agent import Agent
    from ..memory.importers.report import ImportReport

_LONG_WAIT_TEXTS = 5_000


def import_(
    context: typer.Context,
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
    from ..memory.importers.report import summary

    options = {"me": me, "include_erased": include_erased, "trust": trust, "wait": False}
    options["same_name"] = "replace" if replace else "update"
    # A yes is given below, once its cost has been shown.
    options["extract"] = False if extract is False else None
    with opened(context) as agent:
        reports = _import_asking(agent, paths, date_order, options)
        report(as_json, reports, summary(reports))
        if wait:
            if sum(each.imported for each in reports) >= _LONG_WAIT_TEXTS:
                tell("Keyword search works now. Vectors follow, newest first; Ctrl-C is safe.")
            with progress_bar() as progress:
                agent.memory.finish_indexing(progress)
        if extract is not False:
            _offer_extraction(agent, extract)
        elif any(each.imported and each.kind != "export" for each in reports):
            tell("No background work shows the new texts to a model, until you run `extract`.")
        else:
            tell("--no-extract changed nothing: what was stored before keeps its earlier choice.")


def _import_asking(
    agent: "Agent", paths: list[Path], date_order: Any, options: dict[str, Any]
) -> "list[ImportReport]":
    from ..memory.importers.times import DateOrderNeeded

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


def _offer_extraction(agent: "Agent", extract: bool | None) -> None:
    from . import views

    if not (estimate := agent.memory.extraction_estimate()).texts:
        return
    tell(views.estimate(estimate))
    asking = extract is None and agent.memory.extracts and is_interactive()
    if extract or (asking and typer.confirm("Mine them in the background?", err=True)):
        agent.memory.permit_extraction()
    else:
        if asking:
            agent.memory.decline_extraction()
        tell("They are searchable as they are. `everthread extract` mines them.")


def extract(context: typer.Context, yes: YesOption = False, as_json: JsonOption = False) -> None:
    """Mine all that waits for facts now, large imports included."""
    from ..config.errors import SettingsError
    from . import views
    from .maintenance import run_and_report

    with opened(context) as agent:
        if not agent.memory.extracts:
            raise SettingsError(
                "Extraction needs memory.facts and a model. Run `everthread setup`."
            )
        if (estimate := agent.memory.extraction_estimate(declined_too=True)).texts:
            confirm(f"{views.estimate(estimate)} Go on?", yes)
        agent.memory.permit_extraction(declined_too=True)
        run_and_report(agent, as_json)


def recall(
    context: typer.Context,
    query: str,
    limit: Annotated[int | None, typer.Option(help="Exactly this many, relevant or not.")] = None,
    now: Annotated[
        str | None, typer.Option(help="The time that dates in the query count from.")
    ] = None,
    since: Annotated[str | None, typer.Option(help="Only what was said from then on.")] = None,
    until: Annotated[str | None, typer.Option(help="Only what was said up to then.")] = None,
    as_of: Annotated[str | None, typer.Option(help="Answer as of that time.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show why each was found.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Search memory. It needs no chat model."""
    from . import views

    with opened(context) as agent:
        zone = agent.memory.zone
        hits = agent.memory.recall(
            query,
            limit,
            read_time("--now", now, zone),
            since=read_time("--since", since, zone),
            until=read_time("--until", until, zone, whole_day=True),
            as_of=read_time("--as-of", as_of, zone, whole_day=True),
        )
        report(as_json, hits, views.hits(hits, explain=explain))


def read_time(
    option: str, text: str | None, zone: tzinfo, *, whole_day: bool = False
) -> datetime | None:
    """With `whole_day`, a date without a time means the end of that day."""
    from ..config.errors import InputError
    from ..memory.importers.times import parse_time

    if text is None:
        return None
    try:
        moment = parse_time(text, zone)
    except ValueError as error:
        raise InputError(f"{option}: {error}.") from None
    if whole_day and not re.search(r":|T\d|^\d{9}", text):
        moment += timedelta(days=1, microseconds=-1)
    return moment
