"""Rewords an error's advice for the dashboard, where there is no terminal."""

import re

from ...config.settings import Settings

FIELDS = {
    "--me": "Your name in these chats",
    "--date-order": "Dates like 01/02/24",
    "--replace": "Replace earlier uploads of the same name",
    "--include-erased": "Bring back what I erased",
    "--trust": "Trust its code, skills and permissions",
    "--home": "Restore into a new agent",
}
"""The import form's labels, by the option that each stands for."""

_PLACES = {
    "setup": "Settings, under Model",
    "doctor": "Settings, under Model",
    "config": "Settings, under All settings",
    "accounts": "Settings, under Accounts",
    "mcp-servers": "Settings, under MCP servers",
    "browser": "Settings, under Browser",
    "skills": "Settings, under Skills",
    "backup": "Settings, under Backups",
    "budget": "Settings, under Usage",
    "approvals": "Settings, under Access",
    "runs": "Settings, under Inspector",
    "members": "Settings, under Household",
    "channels": "Settings, under Chat apps",
    "devices": "Settings, under Devices",
    "jobs": "Memory, under Search",
    "changes": "Files and apps",
    "import": "Memory, under Import",
    "forget": "Memory, under Search",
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
_MEANS = re.compile(rf"\bwith {_COMMAND}")
_OPTION = re.compile(rf"(?<=with )({'|'.join(FIELDS)})\b(?!-)")
_SETTING = re.compile(rf"\b([Ss]et|[Rr]aise|needs) ({'|'.join(Settings.model_fields)})\.[a-z_]+")
_HINT = re.compile(rf"(?<=[.!?] ){_COMMAND}[^.`]*\.")


def in_page_words(text: str) -> str:
    """Name the view that does a command's work. A command that has none stays as it is."""
    text = _ORDER.sub(lambda found: f"Go to {_PLACES[found[1]]}", text)
    text = _MEANS.sub(lambda found: f"in {_PLACES[found[1]]}", text)
    text = _OPTION.sub(lambda found: f"“{FIELDS[found[1]]}”", text)
    if _SETTING.search(text) and _PLACES["config"] not in text:
        text += f" That is in {_PLACES['config']}."
    return _HINT.sub(lambda found: f"See {_PLACES[found[1]]}.", text)
