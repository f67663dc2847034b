"""Rewords an error's advice for the dashboard, where there is no terminal."""

import re

_PLACES = {
    "setup": "Settings, under Model",
    "doctor": "Settings, under Model",
    "config": "Settings, under All settings",
    "accounts": "Settings, under Accounts",
    "mcp-servers": "Settings, under MCP servers",
    "backup": "Settings, under Backups",
    "budget": "Settings, under Usage",
    "approvals": "Settings, under Access",
    "runs": "Settings, under Inspector",
    "changes": "Files and apps",
    "import": "Memory, under Import",
    "entities": "Memory, under People",
    "facts": "Memory, under Facts",
    "refused": "Memory, under Facts",
    "why": "Memory, under Facts",
    "shelf": "Memory, under Episodes",
    "timeline": "Memory, under Timeline",
    "night": "Memory, under Me",
    "profile": "Memory, under Me",
    "pins": "Memory, under Me",
    "agents": "Talk, under the list of threads",
}
_COMMAND = rf"`everthread ({'|'.join(_PLACES)})\b[^`]*`"
_ORDER = re.compile(rf"\b(?:Run|See|Use) {_COMMAND}")
_HINT = re.compile(rf"(?<=[.!?] ){_COMMAND}[^.`]*\.")


def in_page_words(text: str) -> str:
    """Name the view that does a command's work. A command that has none stays as it is."""
    text = _ORDER.sub(lambda found: f"Go to {_PLACES[found[1]]}", text)
    return _HINT.sub(lambda found: f"See {_PLACES[found[1]]}.", text)
