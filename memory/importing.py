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
from .importers.base import DateOrder, ImportOptions
from .importers.formats import all_importers
from .importers.history import HistoryImport
from .importers.homes.adopting import HomeImport
from .importers.input_files import InputFile, refusal
from .importers.report import ImportReport
from .importers.source import Source
from .index.indexer import Progress
from .mail.importing import MailImport

# An import that costs less than this to mine for facts is mined without asking.
_UNASKED_TOKENS = 6_000

Restore = Callable[[Record, Home, ExitStack, bool, Progress], ImportReport]
FindExport = Callable[[Path, Sequence[InputFile]], Restore | None]
"""Tells whether the files at a path are an export of ours, and if so, how to restore it."""

_Import = HistoryImport | MailImport | DocumentImport | HomeImport


def import_paths(
    record: Record,
    home: Home,
    paths: Sequence[StrPath],
    options: ImportOptions,
    progress: Progress,
    find_export: FindExport,
) -> list[ImportReport]:
    if options.date_order not in (None, *get_args(DateOrder)):
        raise InputError(f"The order of dates must be one of {', '.join(get_args(DateOrder))}.")
    record.reread_hash_key()
    importers, sources = all_importers(), []
    with ExitStack() as stack:
        for path in dict.fromkeys(map(user_path, paths)):
            if (path / home.record.name).exists():
                raise refusal(path, "is a home or a backup. Open it with --home")
            source = Source(path, options, importers, stack)
            if restore := find_export(path, source.files):
                if len(paths) > 1:
                    raise refusal(path, "is an Everthread export. Import it alone, and first")
                return [restore(record, home, stack, options.trust, progress)]
            source.sort()
            sources.append(source)
        texts: dict[bytes, tuple[int, Path]] = {}
        imports = [
            x for each in sources for x in _checked(record, home, each, texts, progress, stack)
        ]
        _check_owner(imports, sources, options)
        with record.read() as db:
            before = db.execute(LAST_ID).scalar_one()
        reports = [each.store(progress) for each in imports]
    claimed = [
        one
        for each in imports
        if isinstance(each, HistoryImport | MailImport)
        for one in each.claimed
    ]
    after = min(claimed, default=before + 1) - 1
    with record.write() as db:
        if options.extract is False:
            backlog.decline(db, after)
        else:
            backlog.permit(db, after, math.inf if options.extract else _UNASKED_TOKENS)
    return reports


def _checked(
    record: Record,
    home: Home,
    source: Source,
    texts: dict[bytes, tuple[int, Path]],
    progress: Progress,
    stack: ExitStack,
) -> list[_Import]:
    """Read all at one path. The first report tells of the files that are left out."""
    found: list[_Import] = []
    for (under, _), importers in source.histories.items():
        history = HistoryImport(record, under, importers)
        history.check(progress, texts, source.trying)
        if history.is_readable:
            found.append(history)
    if source.mails and (mail := MailImport(record, source, stack)).places:
        found.append(mail)
    for file in source.documents:
        with source.trying(file):
            found.append(DocumentImport(record, file, source.options))
    for other in source.homes.values():
        # A folder that the owner names is theirs. What lies in an archive may be anyone's.
        trusted = source.options.trust or (other.root == source.path and source.path.is_dir())
        if other.personas or other.skill_files:
            found.append(HomeImport(record, home, other, trusted))
    if not found:
        raise source.nothing_read()
    found[0].report.leave_out(source.left_out)
    return found


def _check_owner(imports: list[_Import], sources: list[Source], options: ImportOptions) -> None:
    speakers = {x for each in imports if isinstance(each, HistoryImport) for x in each.speakers}
    names = speakers.union(*(x.owners_names for each in sources for x in each.importers))
    if options.me and speakers and not any(map(options.is_me, names)):
        raise InputError(
            f"No speaker is named {options.me!r}; there are {', '.join(sorted(speakers)[:10])}. "
            "Nothing was imported."
        )
