"""Sorts the files at a path into histories, documents, and what is left out."""

from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from ...config.errors import InputError
from .choices import Choices
from .entries import InputFile, is_archive, members_of, refusal
from .formats import is_json, reader_of
from .jsonl import JsonLines
from .source import Source

_DOCUMENTS = (".txt", ".md", ".markdown", ".pdf", ".docx", ".html", ".htm")
_READ = (*_DOCUMENTS, ".json", ".jsonl", ".ndjson")
# What services put beside a history. Other files there are its attachments, not the owner's notes.
_COMPANIONS = ("user.json", "users.json", "chat.html", "export_results.html", "_chat.txt")
_EXPORT_FOLDERS = ("chatexport", "dataexport", "whatsapp")
_KNOWN = (
    "an export of ChatGPT, Claude, Claude Code or Telegram, a list of messages with role and "
    "content, or a history in JSON Lines"
)


@dataclass
class Found:
    histories: dict[tuple[Path, str], list[Source]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """By the path and format that they are reported under."""
    documents: list[InputFile] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)


def sort_out(path: Path, entries: list[InputFile], choices: Choices, stack: ExitStack) -> Found:
    found = Found()
    if [entry.path for entry in entries] == [path]:
        if not entries[0].size:
            raise refusal(path, "is empty")
        if reader := reader_of(entries[0]):
            found.histories[path, reader.format].append(reader(entries[0], choices))
        elif is_json(entries[0]):
            raise refusal(path, f"is JSON, but holds no messages or is not {_KNOWN}")
        else:
            found.documents += entries
        return found
    entries = _with_members(entries, stack)
    readable = [each for each in entries if each.size and each.path.suffix.lower() in _READ]
    readers = {each.path: _reader_among_others(each) for each in readable}
    roots = _export_folders(entries, {key for key, each in readers.items() if each})
    found.skipped["other files"] = len(entries) - len(readable)
    for entry in readable:
        if reader := readers[entry.path]:
            under = entry.path if reader is JsonLines else path
            found.histories[under, reader.format].append(reader(entry, choices))
        elif roots.intersection(entry.path.parents) or "tool-results" in entry.path.parts[-2:]:
            found.skipped["other files of the export"] += 1
        elif is_json(entry):
            found.skipped["other files"] += 1
        elif entry.size < 1000 and not entry.start.strip():
            found.skipped["empty files"] += 1
        else:
            found.documents.append(entry)
    if not (found.histories or found.documents):
        for entry in readable:
            reader_of(entry)  # It may have a more exact cause to raise.
        raise refusal(
            path, f"holds no history that can be read, and no {', '.join(_DOCUMENTS)} file"
        )
    return found


def _reader_among_others(entry: InputFile) -> type[Source] | None:
    """A folder may hold any JSON, sound or not. Only a history's faults stop the import."""
    try:
        return reader_of(entry)
    except InputError:
        if entry.path.name.startswith(("conversations", "result")) or entry.path.suffix != ".json":
            raise
        return None


def _with_members(entries: list[InputFile], stack: ExitStack) -> list[InputFile]:
    """A service may put ZIPs in its ZIP. One that was sent in a chat is only an attachment."""
    beside = [each for each in entries if each.path.suffix.lower() in (".json", ".txt", ".html")]
    zips = [each for each in entries if each.path.suffix.lower() == ".zip"]
    roots = (
        _export_folders(entries, {x.path for x in beside if _reader_among_others(x)})
        if zips
        else set()
    )
    opened = {x.path for x in zips if not roots.intersection(x.path.parents) and is_archive(x)}
    return [
        each
        for entry in entries
        for each in (
            _with_members(members_of(entry, stack), stack) if entry.path in opened else [entry]
        )
    ]


def _export_folders(entries: list[InputFile], histories: set[Path]) -> set[Path]:
    marked = {each.path.parent for each in entries if each.path.name in _COMPANIONS}
    archived = {each.path for each in entries if each.depth and each.path.suffix != ".jsonl"}
    return {
        folder
        for path in histories
        for folder in path.parents
        if folder in marked
        or (folder == path.parent and path in archived)
        or (folder == path.parent and folder.name.lower().startswith(_EXPORT_FOLDERS))
    }
