"""Sizes past which input is refused or cut. docs/settings.md lists them for the owner."""

from .errors import InputError

MESSAGE_CHARS = 2_000_000
IMPORT_LINE_CHARS = 16_000_000
DOCUMENT_BYTES = 200_000_000
DOCUMENT_CHARS = 20_000_000
FACT_CHARS = 2_000
NAME_CHARS = 200
QUERY_CHARS = 2_000
RECALL_HITS = 1_000
PERSONALITY_CHARS = 16_000
TOOL_ROUNDS = 8
TOOL_CALLS = 16


def checked_name(name: str, of: str) -> str:
    """`name` without outer spaces, if it is one short line."""
    name = storable(name).strip()
    if not name or len(name) > NAME_CHARS or len(name.splitlines()) > 1:
        raise InputError(f"The name of a {of} must be one line of 1 to {NAME_CHARS} characters.")
    return name


def checked_file_name(name: str, of: str) -> str:
    """`name`, if it is safe as a file or folder name on every platform."""
    name = checked_name(name, of)
    if len(name) > 60 or not name.replace("-", "").replace("_", "").replace(" ", "").isalnum():
        raise InputError(
            f"{name!r} cannot name a {of}. Use up to 60 letters, digits, spaces, '-' and '_'."
        )
    return name


def storable(text: str) -> str:
    """`text` without what no database or provider accepts: lone surrogates and NUL."""
    return text.encode("utf-8", "replace").decode("utf-8").replace("\0", "")
