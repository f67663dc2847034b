"""Proposes skills from the journal of runs, and installs those that the owner accepts."""

import asyncio
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from ...config.errors import InputError
from ...config.paths import write_private
from ...memory.facts import history
from ...record.items import PRIVATE, load_items
from ...record.runs.journal import Call, calls_of
from ...record.runs.journal import read as read_journal
from ...record.runs.run import Run
from ...record.withdrawal import erasures_so_far, lost_words_since
from ...tools.skills.skills import Skills
from ..feature import FeatureContext
from . import journal, skills
from .journal import JournalEntry
from .skills import SKILL_JOB, Task
from .tables import proposals


class SkillCandidates:
    def __init__(self, context: FeatureContext) -> None:
        self._context, self._memory, self._record = context, context.memory, context.memory.record
        self._one_at_a_time = asyncio.Lock()

    def notice(self, run: Run) -> None:
        if (run.terms.driver, run.audience, run.status) != ("owner", PRIVATE, "done"):
            return
        if tools := {call.tool for call in self._done(run.id) if skills.is_work(call.tool)}:
            with self._record.write(durable=False) as db:
                skills.note_done(db, run.id, tools)
                enough = len(skills.candidates(db, run.id)) >= skills.TIMES
            if enough:
                self._context.jobs.request(SKILL_JOB, message=run.id)

    async def propose(self, message: int) -> None:
        async with self._one_at_a_time:
            erasures = await asyncio.to_thread(self._erasures)
            if tasks := await asyncio.to_thread(self._repeated, message):
                calls = {task: await asyncio.to_thread(self._calls, task) for task in tasks}
                model = await self._context.models.background(SKILL_JOB)
                skill = await skills.draft_from(self._record, model, calls)
                await asyncio.to_thread(self._file, tasks, erasures, skill)

    def install(self, entry: JournalEntry) -> Path:
        path = self._path(entry)
        if path.exists() or path.parent.name in Skills(self._memory.home.skills).all():
            raise InputError(f"There is already a skill named {path.parent.name!r}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_private(path, entry.words)
        return path

    def erase(self, item_ids: list[int]) -> None:
        """A skill goes with the turns that it was drawn from. Lines added by hand are set aside."""
        with self._record.read() as db:
            accepted = journal.entries(
                db, proposals.c.action == "skill", proposals.c.status == "applied"
            )
        for entry in accepted:
            if entry.id in item_ids and (path := self._path(entry)).is_file():
                lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
                if own := _added(lines, entry.words.splitlines()):
                    write_private(
                        self._memory.home.root / f"skill-{entry.id}.txt", "\n".join(own) + "\n"
                    )
                path.unlink()
                with suppress(OSError):  # The owner keeps other files in it.
                    path.parent.rmdir()

    def _path(self, entry: JournalEntry) -> Path:
        return self._memory.home.skills / skills.name_in(entry.words) / "SKILL.md"

    def _repeated(self, message: int) -> list[Task]:
        with self._record.read() as db:
            tasks, known = skills.candidates(db, message), skills.settled(db)
        return skills.repeated(self._memory.search.embedder, tasks, known)

    def _calls(self, task: Task) -> list[str]:
        return [f"{call.tool}({call.arguments})" for call in self._done(task.id)]

    def _done(self, run_id: int) -> list[Call]:
        with self._record.read() as db:
            return [call for call in calls_of(read_journal(db, run_id)) if call.state == "done"]

    def _erasures(self) -> int:
        with self._record.read() as db:
            return erasures_so_far(db)

    def _file(self, tasks: list[Task], erasures: int, skill: str | None) -> None:
        ids = [task.id for task in tasks]
        outcome = (
            {"status": "waiting", "reason": "you have asked for this three times"}
            if skill
            else {"status": "rejected", "reason": "no procedure came of them"}
        )
        with self._record.write() as db:
            if not lost_words_since(db, erasures, load_items(db, ids).values()):
                journal.add(
                    db, history.begin_run(db, "skill"), "skill", ids, skill or "", **outcome
                )


def _added(lines: list[str], drafted: list[str]) -> list[str]:
    """A line that was only touched up may still hold what is being erased."""
    return [line for line in lines if line.strip() and not get_close_matches(line, drafted, 1)]
