"""Commands that put things into memory and get them out."""

import re
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from typing import Annotated

import typer

from .output import JsonOption, progress_bar, report
from .session import opened


def import_(
    context: typer.Context,
    paths: Annotated[list[Path], typer.Argument(help="JSON Lines files, or folders of them.")],
    me: Annotated[str | None, typer.Option(help="Your own name among the speakers.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Import histories. Repeating or resuming an import adds nothing twice."""
    with opened(context) as agent:
        with progress_bar() as progress:
            reports = agent.memory.import_files(paths, me=me, progress=progress)
        lines = []
        for each in reports:
            skipped = {
                "already stored": each.already_stored,
                "erased before": each.erased,
                "empty": each.empty,
            }
            counts = [
                f"{each.imported:,} imported",
                *(f"{n:,} {why}" for why, n in skipped.items() if n),
            ]
            place = (
                f"thread {each.threads[0]}"
                if len(each.threads) == 1
                else f"{len(each.threads)} threads"
            )
            lines.append(f"{each.path}: {', '.join(counts)} ({place}).")
        report(as_json, reports, "\n".join(lines))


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
