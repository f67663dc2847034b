"""Runs a script of /workspace/web as a page, with `request`, `header()` and `print()`.

It starts anew for every request, so it imports a module only when the page needs it.
"""

import io
import os
import sys

_headers: list[tuple[str, str]] = []


def header(name: str, value: object = None) -> None:
    """Set a header: header("Location", "list.py"), header("Status", 404)."""
    if value is None:
        name, _, value = name.partition(":")
    if any(character in f"{name}{value}" for character in "\r\n"):
        raise ValueError("A header cannot hold a line break.")
    _headers.append((name, str(value).strip()))


class Upload:
    def __init__(self, filename: str, content_type: str, data: bytes) -> None:
        self.filename = filename.replace("\\", "/").rpartition("/")[2]
        self.content_type, self.data = content_type, data


class PageRequest:
    """What a script sees as `request`."""

    def __init__(self) -> None:
        self.method, self.path = os.environ["REQUEST_METHOD"], os.environ["SCRIPT_NAME"]
        self.headers = {
            name[5:].replace("_", "-").lower(): value
            for name, value in os.environ.items()
            if name.startswith("HTTP_")
        }
        self.body = sys.stdin.buffer.read()
        self.query = _fields(os.environ["QUERY_STRING"])
        self.form: dict[str, str] = {}
        self.files: dict[str, Upload] = {}
        self.uploads: list[Upload] = []
        """Every file, where one field holds several."""
        content_type = os.environ["CONTENT_TYPE"]
        if content_type.startswith("multipart/form-data"):
            self._read_parts(content_type)
        elif content_type.startswith("application/x-www-form-urlencoded"):
            self.form = _fields(self.body.decode(errors="replace"))

    def json(self) -> object:
        import json

        return json.loads(self.body)

    def _read_parts(self, content_type: str) -> None:
        from email import message_from_bytes, policy

        whole = f"Content-Type: {content_type}\r\n\r\n".encode() + self.body
        for part in message_from_bytes(whole, policy=policy.HTTP).iter_parts():
            name, filename = part["content-disposition"].params["name"], part.get_filename()
            data: bytes = part.get_payload(decode=True)  # pyright: ignore[reportAssignmentType]
            if filename is None:
                self.form[name] = data.decode(errors="replace")
            elif filename:
                self.files[name] = Upload(filename, part.get_content_type(), data)
                self.uploads.append(self.files[name])


def _fields(encoded: str) -> dict[str, str]:
    if "%" in encoded:
        from urllib.parse import parse_qsl

        return dict(parse_qsl(encoded, keep_blank_values=True))
    pairs = (pair.replace("+", " ").partition("=") for pair in encoded.split("&") if pair)
    return {name: value for name, _, value in pairs}


def run_page(path: str) -> None:
    global request
    request = PageRequest()
    real, body = sys.stdout.buffer, io.BytesIO()
    printed = sys.stdout = io.TextIOWrapper(body, "utf-8", write_through=True)
    sys.path.append(path.rpartition("/")[0])
    with open(path, "rb") as script:  # noqa: PTH123
        code = compile(script.read(), path, "exec")
    try:
        exec(code, {"__name__": "__main__", "__file__": path, "request": request, "header": header})
    except SystemExit as stop:
        if stop.code:
            raise
    printed.flush()
    real.write("".join(f"{name}: {value}\n" for name, value in _headers).encode() + b"\0")
    real.write(body.getvalue())
    real.flush()
