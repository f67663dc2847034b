"""The profile as the owner handles it."""

from sqlalchemy import Connection

from ...config.errors import InputError
from ...memory.facts import history, policy
from ...memory.memory import Memory
from ...record.items import parse_id
from ...tools.taint import Section
from . import profile
from .profile import Line

_HEAD = "What the owner has told you about themselves, with the facts that each line rests on:"


class Profile:
    def __init__(self, memory: Memory) -> None:
        self._record, self._ceiling = memory.record, memory.settings.night.profile_tokens

    def lines(self) -> list[Line]:
        with self._record.read() as db:
            return profile.standing(db)

    def history(self, line_id: str | int | None = None) -> list[Line]:
        """Every version of one line, or of all, oldest first."""
        with self._record.read() as db:
            first = None if line_id is None else _line(db, line_id).first
            return [each for each in profile.versions(db) if first in (None, each.first)]

    def add(self, fact_id: str | int, heading: str) -> Line:
        """Put one of the owner's facts in, as it is worded."""
        with self._record.write() as db:
            fact, lines = policy.holding(db, parse_id(fact_id)), profile.standing(db)
            if not fact:
                raise InputError(f"{fact_id} is not a fact that holds. See `everthread facts`.")
            if not profile.may_cite(fact):
                raise InputError(f"Fact {fact.id} is not on your own word. `remember` it first.")
            if any(fact.id in line.facts for line in lines):
                raise InputError(f"The profile already cites fact {fact.id}.")
            words = profile.worded(heading, fact.text or "")
            if profile.size(words, 1) > profile.room(lines, self._ceiling):
                raise InputError(
                    "The profile is full. Remove a line, or raise night.profile_tokens."
                )
            run_id = history.begin_run(db, "profile")
            line_id = profile.put(db, run_id, words, [fact.id], None, tainted=not fact.is_trusted)
            return _line(db, line_id)

    def remove(self, line_id: str | int) -> Line:
        """Its facts stay, and consolidation does not put them back."""
        with self._record.write() as db:
            if (line := _line(db, line_id)).state != "stands":
                raise InputError(f"Line {line.id} is already {line.state}.")
            history.note(db, history.begin_run(db, "profile"), "drop", line.id)
            return _line(db, line.id)

    def prompt(self) -> Section:
        lines = self.lines()
        text = profile.written(lines, self._ceiling)
        return Section.summing_up(text and f"{_HEAD}\n{text}", (each.is_trusted for each in lines))


def _line(db: Connection, line_id: str | int) -> Line:
    wanted = parse_id(line_id)
    for line in profile.versions(db):
        if line.id == wanted:
            return line
    raise InputError(f"{line_id} is not a line of the profile. See `everthread profile`.")
