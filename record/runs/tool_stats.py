"""Tool memory: how each tool has behaved, and the advice that follows from it.

A guide stands in every prompt, and a tool's errors are outside text. So a guide is written by code,
from counts and the names of the tool's own parameters, and nothing can be planted in it.
"""

from collections.abc import Collection
from dataclasses import dataclass
from statistics import median

from sqlalchemy import Connection, select

from .tables import tool_habits

_RECENT_CALLS = 12
_ENOUGH = 2
_SLOW_SECONDS = 20
_GUIDES = select(tool_habits.c.tool, tool_habits.c.guide).where(tool_habits.c.guide.is_not(None))

Sample = tuple[bool, float, list[str]]


@dataclass(frozen=True)
class ToolStats:
    tool: str
    calls: int
    failures: int
    mean_seconds: float
    guide: str | None


def note(db: Connection, tool: str, worked: bool, seconds: float, given: Collection[str]) -> None:
    """Count one call. `given` is which of the tool's parameters it set."""
    this = tool_habits.c.tool == tool
    old = db.execute(select(tool_habits).where(this)).first()
    recent: list[Sample] = [*(old.recent if old else ()), (worked, seconds, sorted(given))]
    recent = recent[-_RECENT_CALLS:]
    calls, failures, total = (old.calls, old.failures, old.seconds) if old else (0, 0, 0)
    row = {
        "tool": tool,
        "calls": calls + 1,
        "failures": failures if worked else failures + 1,
        "seconds": total + seconds,
        "recent": recent,
        "guide": " ".join(_advice(recent)) or None,
    }
    db.execute(tool_habits.update().where(this) if old else tool_habits.insert(), row)


def every(db: Connection) -> dict[str, ToolStats]:
    return {
        row.tool: ToolStats(row.tool, row.calls, row.failures, row.seconds / row.calls, row.guide)
        for row in db.execute(select(tool_habits))
    }


def guides(db: Connection) -> dict[str, str]:
    return {row.tool: row.guide for row in db.execute(_GUIDES)}


def _advice(recent: list[Sample]) -> list[str]:
    good = [set(given) for worked, _, given in recent if worked]
    bad = [set(given) for worked, _, given in recent if not worked]
    advice = []
    if len(bad) >= _ENOUGH and good:
        if helps := set.intersection(*good).difference(*bad):
            advice.append(f"It has worked only when given {', '.join(sorted(helps))}.")
        if hurts := set.intersection(*bad).difference(*good):
            advice.append(f"It has failed whenever given {', '.join(sorted(hurts))}.")
    if len(recent) > _ENOUGH and not any(worked for worked, *_ in recent[-_ENOUGH - 1 :]):
        advice.append("Its last calls all failed; prefer another way if there is one.")
    if len(recent) >= _ENOUGH and (usual := median(each[1] for each in recent)) > _SLOW_SECONDS:
        advice.append(f"It takes about {round(usual, -1):.0f} seconds.")
    return advice
