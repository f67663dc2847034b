"""Imports files, folders and archives: all are checked before any is stored."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import get_args

from ..config.errors import InputError
from ..config.paths import Home, StrPath, user_path
from ..record.database import Record
from ..record.storing import LAST_ID
from .documents.library import DocumentImport
from .facts import backlog
from .importers.choices import Choices, DateOrder
from .importers.entries import InputFile, entries_at, refusal
from .importers.files import sort_out
from .importers.importer import Import
from .importers.report import ImportReport
from .index.indexer import Progress

# An import that costs less than this to mine for facts is mined without asking.
_UNASKED_TOKENS = 6_000

Restore = Callable[[Record, Home, ExitStack, bool, Progress], ImportReport]
FindExport = Callable[[Path, Sequence[InputFile]], Restore | None]
"""Tells whether the files at a path are an export of ours, and if so, how to restore it."""


def import_paths(
    record: Record,
    home: Home,
    paths: Sequence[StrPath],
    choices: Choices,
    progress: Progress,
    find_export: FindExport,
) -> list[ImportReport]:
    if choices.date_order not in (None, *get_args(DateOrder)):
        raise InputError(f"The order of dates must be one of {', '.join(get_args(DateOrder))}.")
    record.reread_hash_key()
    imports: list[Import | DocumentImport] = []
    with ExitStack() as stack:
        for path in dict.fromkeys(map(user_path, paths)):
            if (path / home.record.name).exists():
                raise refusal(path, "is a home or a backup. Open it with --home")
            entries = entries_at(path, stack)
            if restore := find_export(path, entries):
                if len(paths) > 1:
                    raise refusal(path, "is an Everthread export. Import it alone, and first")
                return [restore(record, home, stack, choices.trust, progress)]
            found = sort_out(path, entries, choices, stack)
            new = [
                *(Import(record, under, each) for (under, _), each in found.histories.items()),
                *(DocumentImport(record, each, choices) for each in found.documents),
            ]
            for reason, count in found.skipped.items():
                new[0].report.skip(reason, count)
            imports += new
        _check([each for each in imports if isinstance(each, Import)], choices, progress)
        with record.read() as db:
            before = db.execute(LAST_ID).scalar_one()
        reports = [each.store(progress) for each in imports]
    claimed = [one for each in imports if isinstance(each, Import) for one in each.claimed]
    after = min(claimed, default=before + 1) - 1
    with record.write() as db:
        if choices.extract is False:
            backlog.decline(db, after)
        else:
            backlog.permit(db, after, math.inf if choices.extract else _UNASKED_TOKENS)
    return reports


def _check(histories: list[Import], choices: Choices, progress: Progress) -> None:
    texts: dict[bytes, tuple[int, Path]] = {}
    for each in histories:
        each.check(progress, texts)
    speakers = {speaker for each in histories for speaker in each.speakers}
    if choices.me and speakers and not any(map(choices.is_me, speakers)):
        raise InputError(
            f"No speaker is named {choices.me!r}; there are {', '.join(sorted(speakers)[:10])}. "
            "Nothing was imported."
        )
