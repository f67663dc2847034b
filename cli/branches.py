"""Old branches and waiting messages, as the commands and the terminal chat show them."""

from collections.abc import Sequence
from datetime import tzinfo

from ..agent import Agent, ConfirmationNeeded, OldBranch, Submission
from ..config.errors import one_line
from .output import confirm, table

_CELL_CHARS = 60


def branches_table(found: Sequence[OldBranch], zone: tzinfo) -> str:
    rows = (
        (each.id, each.time.astimezone(zone), each.messages, _cell(each.first), _cell(each.last))
        for each in found
    )
    return table(("branch", "set aside", "messages", "first", "last"), rows)


def waiting_table(found: Sequence[Submission], zone: tzinfo) -> str:
    rows = (
        (each.id, each.thread, each.time.astimezone(zone), _cell(each.text), ", ".join(each.files))
        for each in found
    )
    return table(("waiting", "thread", "since", "text", "files"), rows)


def restore_after_asking(agent: Agent, branch: str, yes: bool) -> str:
    """Returns the name of the thread."""
    try:
        return agent.threads.restore(branch, confirmed=yes).name
    except ConfirmationNeeded as needed:
        confirm(f"{needed.leaving.warning} Go on?", yes=False)
    return agent.threads.restore(branch, confirmed=True).name


def _cell(text: str) -> str:
    return one_line(text, _CELL_CHARS) if text.strip() else ""
