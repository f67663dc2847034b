"""Reads Google Keep's notes in a Takeout, each as a document."""

import io
from dataclasses import dataclass
from datetime import UTC
from functools import partial
from typing import Any

from ...config.limits import storable
from .input_files import InputFile, refusal
from .json_stream import JsonStream
from .times import parse_time

_TIMES = ("createdTimestampUsec", "userEditedTimestampUsec")


@dataclass(frozen=True)
class KeepNote:
    """One note."""

    document: InputFile
    """Its text, as a file with the note's name and time."""
    is_trashed: bool


def keep_note(file: InputFile) -> KeepNote | None:
    """The note in a JSON file, if it holds one."""
    if not any(f'"{key}"' in file.start for key in ("isTrashed", *_TIMES)):
        return None
    with file.open_text() as source:
        note = JsonStream(source, file.path).value()
    if not (isinstance(note, dict) and note.keys() & _TIMES):
        return None
    try:
        data = storable(_text(note)).encode()
        time = next(filter(None, map(note.get, _TIMES)), None)
        written = parse_time(time, UTC) if time else file.modified
    except (AttributeError, LookupError, TypeError, ValueError):
        raise refusal(file.path, "is not laid out as Google Keep writes it") from None
    path, opener = file.path.with_suffix(".txt"), partial(io.BytesIO, data)
    document = InputFile(path, len(data), written, opener, file.depth + 1)
    return KeepNote(document, bool(note.get("isTrashed")))


def _text(note: dict[str, Any]) -> str:
    text = note.get("textContent") or ""
    ticks = (
        f"[{'x' if each.get('isChecked') else ' '}] {each['text']}"
        for each in note.get("listContent") or ()
    )
    links = (each.get("url", "") for each in note.get("annotations") or ())
    labels = ", ".join(each["name"] for each in note.get("labels") or ())
    lines = [note.get("title"), text, *ticks, *(each for each in links if each not in text)]
    return "\n".join(filter(None, [*lines, labels and f"Labels: {labels}"]))
