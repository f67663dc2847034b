"""The workspace's files: to read, edit, upload and download."""

import mimetypes
import re
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from itertools import islice
from pathlib import PurePosixPath
from typing import Any, BinaryIO
from urllib.parse import quote, urlencode

from fastapi import Request, UploadFile
from fastapi.responses import StreamingResponse

from .....config.errors import InputError
from .....config.wording import counted
from .....tools.sandbox.workspace import Workspace
from ...forms import CurrentAgent, FormField, FormResult, as_typed
from ...markup import Markup, address, render
from ...page import ViewRouter

router = ViewRouter()

LISTED = 2_000
EDITED_BYTES = 500_000
"""A browser may double it with carriage returns, and a form's field holds a megabyte."""

_PICTURES = {f"image/{each}" for each in ("png", "jpeg", "gif", "webp", "avif", "svg+xml")}
_LINE = re.compile(r"([^\r\n]*)(\r\n|\r|\n)")


@router.view("files/workspace", "Files", order=10)
def workspace(agent: CurrentAgent, request: Request, path: str = "", new: bool = False) -> Markup:
    files, text, problem = agent.sandbox.files, None, ""
    path = files.relative(path)
    exists = bool(path) and files.exists(path)
    if exists:
        try:
            text = files.read(path, EDITED_BYTES)
        except InputError as error:
            problem = str(error)
    entries = list(islice(files.files(), LISTED + 1))
    tree: dict[str, Any] = {}
    for entry in entries[:LISTED]:
        folder = tree
        for name in entry.path.split("/"):
            folder = folder.setdefault(name, {})
    changed = next((each.changed for each in entries if each.path == path), 0)
    query = {"agent": request.query_params.get("agent", ""), "path": path, "changed": changed}
    return render(
        "files/workspace",
        tree=tree,
        is_cut=len(entries) > LISTED,
        path=path,
        exists=exists,
        new=new,
        text=text,
        version=_version(text or ""),
        problem=problem,
        is_picture=bool(_picture_type(path)),
        source=f"/ui/workspace/file?{urlencode(query)}",
    )


@router.get("/workspace/file")
def download(agent: CurrentAgent, path: str) -> StreamingResponse:
    # The agent writes these files, so none may run as a page of the dashboard's.
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(PurePosixPath(path).name)}",
        "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    kind = _picture_type(path) or "application/octet-stream"
    return StreamingResponse(_pieces(agent.sandbox.files.open(path)), 200, headers, kind)


@router.post("/workspace/save")
def save(
    agent: CurrentAgent,
    id: FormField = "",
    path: FormField = "",
    text: FormField = "",
    version: FormField = "",
) -> FormResult:
    """`id` is the file that was opened, and `version` its content then."""
    files, text = agent.sandbox.files, as_typed(text)
    if not (path := files.relative(path.strip())):
        raise InputError("Give the file a name first.")
    if len(text.encode(errors="replace")) > EDITED_BYTES:
        raise InputError(f"The editor takes {EDITED_BYTES:,} bytes. Upload a larger file.")
    if path != id:
        _require_unused(files, path)
    elif files.exists(path):
        if _version(stored := files.read(path)) != version:
            raise InputError(
                "The file has changed since you opened it. "
                "Save yours under another name, or press Discard to see the new text."
            )
        text = _with_line_endings_of(stored, text)
    files.write(path, text)
    return FormResult("Saved.", go=None if path == id else address("files/workspace", path=path))


@router.post("/workspace/upload")
def upload(agent: CurrentAgent, files: list[UploadFile]) -> FormResult:
    workspace = agent.sandbox.files
    paths = [workspace.relative(PurePosixPath(each.filename or "").name) for each in files]
    if not all(paths) or len(set(paths)) < len(paths):
        raise InputError("Each file needs a name of its own. Nothing was uploaded.")
    for path in paths:
        _require_unused(workspace, path)
    for path, each in zip(paths, files, strict=True):
        workspace.put(path, each.file)
    said = f"Uploaded {counted(len(paths), 'file')}."
    return FormResult(said, go=address("files/workspace", path=paths[0]))


@router.post("/workspace/delete")
def delete(agent: CurrentAgent, file: FormField) -> FormResult:
    agent.sandbox.files.delete(file)
    return FormResult(f"Deleted {file}.", go=address("files/workspace"))


def _require_unused(files: Workspace, path: str) -> None:
    if files.exists(path):
        raise InputError(f"There is already a file {path}. Use another name, or delete it first.")


def _version(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def _picture_type(path: str) -> str | None:
    kind = mimetypes.guess_type(path)[0]
    return kind if kind in _PICTURES else None


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while piece := file.read(1 << 18):
            yield piece


def _with_line_endings_of(stored: str, edited: str) -> str:
    """A text field knows one line ending. Each line keeps its own, and new ones get the usual."""
    if "\r" not in stored:
        return edited
    lines = _LINE.findall(stored[: max(stored.rfind("\n"), stored.rfind("\r")) + 1])
    usual = Counter(ending for _, ending in lines).most_common(1)[0][0]
    endings: dict[str, list[str]] = {}
    for line, ending in reversed(lines):
        endings.setdefault(line, []).append(ending)
    *ended, last = edited.split("\n")
    return "".join(line + (endings.get(line) or [usual]).pop() for line in ended) + last
