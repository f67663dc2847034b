"""Sizes past which input is refused or cut. The manual lists each with its docstring."""

from dataclasses import dataclass

from .errors import InputError

MESSAGE_CHARS = 2_000_000
"""Characters in a message."""
IMPORT_LINE_CHARS = 16_000_000
"""Characters in a line of an imported history."""
DOCUMENT_BYTES = 200_000_000
"""Bytes in a document, also when unpacked."""
DOCUMENT_CHARS = 20_000_000
"""Characters in a document."""
REPEAT_DATES = 400
"""Dates that are listed of an imported event, those nearest to today."""
REPEAT_YEARS_BACK = 2
"""Years back for which an endless event is listed."""
REPEAT_YEARS_AHEAD = 1
"""Years ahead for which it is listed."""
CALENDAR_DATES = 20_000
"""Dates that are listed of a calendar file."""
FACT_CHARS = 2_000
"""Characters in a fact."""
NAME_CHARS = 200
"""Characters in the name of a thread or speaker."""
QUERY_CHARS = 2_000
"""Characters of a question that recall reads."""
RECALL_HITS = 1_000
"""Hits in one recall."""
PERSONALITY_CHARS = 16_000
"""Characters in a personality."""
APPROVAL_HOURS = 24
"""Hours for which an approval is valid."""
TASKS_AT_ONCE = 4
"""Tasks under way at once."""


@dataclass(frozen=True)
class TurnLimits:
    rounds: int
    calls: int
    result_chars: int
    total_chars: int
    """Of results. Past it a chat turn must answer, and a work run folds its older rounds away."""

    @property
    def account(self) -> str:
        """The limits in words, for the model."""
        return (
            f"In one turn you have {self.rounds} rounds of tool calls and {self.calls} calls. You "
            f"see {self.result_chars:,} characters of a result and {self.total_chars:,} in all; "
            "memory_read shows the rest. Do not repeat a call."
        )


TURN_LIMITS = {
    "chat": TurnLimits(8, 16, 4_000, 24_000),
    "subagent": TurnLimits(20, 40, 8_000, 60_000),
    "work": TurnLimits(150, 400, 12_000, 100_000),
}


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
