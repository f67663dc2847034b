"""The profile, the journal, notes and events as plain text."""

import textwrap
from collections.abc import Sequence
from datetime import tzinfo

from ..features.consolidation.journal import JournalEntry, NightRun
from ..features.consolidation.notes import Note
from ..features.consolidation.profile import Line, by_heading, cites
from ..features.ingest.feature import Scan
from ..memory.importers.report import ImportReport
from .output import table


def profile(lines: Sequence[Line]) -> str:
    sections = (
        "\n".join([heading, *(f"  #{e.id}  {e.text}  (from {cites(e.facts)})" for e in under)])
        for heading, under in by_heading(lines).items()
    )
    return "\n\n".join(sections) or "The profile is empty. It is written at night, from your facts."


def history(lines: Sequence[Line], zone: tzinfo) -> str:
    rows = [(f"#{e.id}", e.time.astimezone(zone), e.state, cites(e.facts), e) for e in lines]
    return table(("line", "written", "state", "facts", "text"), rows) if rows else profile([])


def runs(found: Sequence[NightRun], zone: tzinfo) -> str:
    return "\n\n".join(
        f"{run.id}  {run.time.astimezone(zone):%Y-%m-%d %H:%M}  {run.outcome}\n"
        + textwrap.indent(entries(run.entries) or "Nothing was proposed.", "  ")
        for run in found
    )


def entries(found: Sequence[JournalEntry]) -> str:
    return "\n".join(
        f"{each.id}  {each.status}  {each.summary}\n"
        + textwrap.indent(f"{each.words}\n({each.reason})".strip(), "    ")
        for each in found
    )


def notes(found: Sequence[Note], zone: tzinfo) -> str:
    return "\n".join(
        f"#{note.id}  {note.time.astimezone(zone):%Y-%m-%d %H:%M}  {note.certainty}  {note.text}"
        + (f"  (from #{note.rests_on})" if note.rests_on else "")
        for note in found
    )


def stored(report: ImportReport) -> str:
    counts = {
        "stored": report.imported,
        "already known": report.already_stored,
        "replaced": report.replaced,
        "left erased": report.erased,
    }
    said = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return f"{report.path} ({report.kind}): {said or 'it is empty'}."


def scan(found: Scan) -> str:
    problems = (f"{path}: {problem}." for path, problem in found.problems.items())
    return "\n".join([*map(stored, found.stored), *problems]) or "Nothing is new in the folder."
