"""Imports files, folders and archives: all are checked before any is stored."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from ..config.errors import InputError
from ..config.paths import Home, StrPath, user_path
from ..record.database import Record
from ..record.storing import LAST_ID
from .documents.library import DocumentImport
from .facts import backlog
from .importers.base import DateOrder, Importer, ImportOptions
from .importers.formats import all_importers, importer_for
from .importers.history import HistoryImport
from .importers.input_files import InputFile, files_at, is_archive, members_of, refusal
from .importers.json_stream import is_json
from .importers.jsonl import JsonLines
from .importers.report import ImportReport
from .index.indexer import Progress

# An import that costs less than this to mine for facts is mined without asking.
_UNASKED_TOKENS = 6_000

Restore = Callable[[Record, Home, ExitStack, bool, Progress], ImportReport]
FindExport = Callable[[Path, Sequence[InputFile]], Restore | None]
"""Tells whether the files at a path are an export of ours, and if so, how to restore it."""

_DOCUMENTS = (".txt", ".md", ".markdown", ".pdf", ".docx", ".html", ".htm")
_Importers = Sequence[type[Importer]]

_READ = (*_DOCUMENTS, ".json", ".jsonl", ".ndjson")
# What services put beside a history. Other files there are its attachments, not the owner's notes.
_COMPANIONS = ("user.json", "users.json", "chat.html", "export_results.html", "_chat.txt")
_EXPORT_FOLDERS = ("chatexport", "dataexport", "whatsapp")
_KNOWN = (
    "an export of ChatGPT, Claude, Claude Code or Telegram, a list of messages with role and "
    "content, or a history in JSON Lines"
)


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
    imports: list[HistoryImport | DocumentImport] = []
    importers = all_importers()
    with ExitStack() as stack:
        for path in dict.fromkeys(map(user_path, paths)):
            if (path / home.record.name).exists():
                raise refusal(path, "is a home or a backup. Open it with --home")
            files = files_at(path, stack)
            if restore := find_export(path, files):
                if len(paths) > 1:
                    raise refusal(path, "is an Everthread export. Import it alone, and first")
                return [restore(record, home, stack, options.trust, progress)]
            found = _classify(path, files, options, importers, stack)
            new = [
                *(
                    HistoryImport(record, under, each)
                    for (under, _), each in found.histories.items()
                ),
                *(DocumentImport(record, each, options) for each in found.documents),
            ]
            for reason, count in found.skipped.items():
                new[0].report.skip(reason, count)
            imports += new
        _check([each for each in imports if isinstance(each, HistoryImport)], options, progress)
        with record.read() as db:
            before = db.execute(LAST_ID).scalar_one()
        reports = [each.store(progress) for each in imports]
    claimed = [one for each in imports if isinstance(each, HistoryImport) for one in each.claimed]
    after = min(claimed, default=before + 1) - 1
    with record.write() as db:
        if options.extract is False:
            backlog.decline(db, after)
        else:
            backlog.permit(db, after, math.inf if options.extract else _UNASKED_TOKENS)
    return reports


def _check(histories: list[HistoryImport], options: ImportOptions, progress: Progress) -> None:
    texts: dict[bytes, tuple[int, Path]] = {}
    for each in histories:
        each.check(progress, texts)
    speakers = {speaker for each in histories for speaker in each.speakers}
    if options.me and speakers and not any(map(options.is_me, speakers)):
        raise InputError(
            f"No speaker is named {options.me!r}; there are {', '.join(sorted(speakers)[:10])}. "
            "Nothing was imported."
        )


@dataclass
class _SortedFiles:
    histories: dict[tuple[Path, str], list[Importer]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """By the path and format that they are reported under."""
    documents: list[InputFile] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)


def _classify(
    path: Path,
    files: list[InputFile],
    options: ImportOptions,
    importers: _Importers,
    stack: ExitStack,
) -> _SortedFiles:
    """Sort the files at a path into histories, documents, and what is left out."""
    found = _SortedFiles()
    if [file.path for file in files] == [path]:
        if not files[0].size:
            raise refusal(path, "is empty")
        if importer := importer_for(files[0], importers):
            found.histories[path, importer.format].append(importer(files[0], options))
        elif is_json(path, files[0].start):
            raise refusal(path, f"is JSON, but holds no messages or is not {_KNOWN}")
        else:
            found.documents += files
        return found
    files = _with_members(files, importers, stack)
    suffixes = {*_READ, *(suffix for each in importers for suffix in each.suffixes)}
    readable = [each for each in files if each.size and each.path.suffix.lower() in suffixes]
    importer_of = {each.path: _importer_in_folder(each, importers) for each in readable}
    roots = _export_folders(files, {key for key, each in importer_of.items() if each})
    found.skipped["other files"] = len(files) - len(readable)
    for file in readable:
        if importer := importer_of[file.path]:
            under = file.path if importer is JsonLines else path
            found.histories[under, importer.format].append(importer(file, options))
        elif roots.intersection(file.path.parents) or "tool-results" in file.path.parts[-2:]:
            found.skipped["other files of the export"] += 1
        elif is_json(file.path, file.start):
            found.skipped["other files"] += 1
        elif file.size < 1000 and not file.start.strip():
            found.skipped["empty files"] += 1
        else:
            found.documents.append(file)
    if not (found.histories or found.documents):
        for file in readable:
            importer_for(file, importers)  # It may have a more exact cause to raise.
        raise refusal(
            path, f"holds no history that can be read, and no {', '.join(_DOCUMENTS)} file"
        )
    return found


def _importer_in_folder(file: InputFile, importers: _Importers) -> type[Importer] | None:
    """Like `importer_for`, but JSON that is broken and no history is no error."""
    try:
        return importer_for(file, importers)
    except InputError:
        if file.path.name.startswith(("conversations", "result")) or file.path.suffix != ".json":
            raise
        return None


def _with_members(
    files: list[InputFile], importers: _Importers, stack: ExitStack
) -> list[InputFile]:
    """The files, with each ZIP replaced by its members, unless it is an attachment in a chat."""
    if not (zips := [each for each in files if each.path.suffix.lower() == ".zip"]):
        return files
    beside = [each for each in files if each.path.suffix.lower() in (".json", ".txt", ".html")]
    roots = _export_folders(files, {x.path for x in beside if _importer_in_folder(x, importers)})
    opened = {x.path for x in zips if not roots.intersection(x.path.parents) and is_archive(x)}
    found = []
    for file in files:
        if file.path in opened:
            found += _with_members(members_of(file, stack), importers, stack)
        else:
            found.append(file)
    return found


def _export_folders(files: list[InputFile], histories: set[Path]) -> set[Path]:
    marked = {each.path.parent for each in files if each.path.name in _COMPANIONS}
    archived = {each.path for each in files if each.depth and each.path.suffix != ".jsonl"}
    return {
        folder
        for path in histories
        for folder in path.parents
        if folder in marked
        or (folder == path.parent and path in archived)
        or (folder == path.parent and folder.name.lower().startswith(_EXPORT_FOLDERS))
    }
