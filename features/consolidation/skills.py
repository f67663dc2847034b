"""Proposes skills from the journal of runs, and installs those that the owner accepts."""

import asyncio
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import Connection, select

from ...config.errors import InputError
from ...config.limits import storable
from ...config.paths import write_private
from ...memory.background_model import BackgroundModel
from ...memory.batches import samples
from ...memory.batches.reader import Batch, Reader
from ...memory.facts import history
from ...memory.quoting import as_one_line
from ...memory.secrets import redact
from ...models.encoders import Embedder
from ...models.structured import read_list
from ...models.tokens import head_within
from ...record.items import PRIVATE, Item, load_items
from ...record.runs.journal import Call, calls_of
from ...record.runs.journal import read as read_journal
from ...record.runs.run import Run
from ...record.schema import items
from ...record.withdrawal import erasures_so_far, lost_words_since
from ...tools.skills.skills import Skills
from ..feature import FeatureContext
from . import journal
from .journal import JournalEntry
from .tables import done_tasks, proposals

SKILL_JOB = "propose_skill"
TIMES = 3
SKILL_CHARS = 3_000

# The agent's own housekeeping is no step of a task.
_HOUSEKEEPING = ("memory_", "personality_", "skill_", "shelf_", "config_", "schedule_", "task_")
_PROMPT = Path(__file__).with_name("skill.md").read_text(encoding="utf-8")
_LATEST_TASKS = 100
_ASKED_TOKENS = 100
_LEAST_LIKENESS = 0.5
_NAME_CHARS = 60


@dataclass(frozen=True)
class Task:
    """A turn that did something with tools."""

    id: int
    asked: str
    tools: frozenset[str]
    calls: Sequence[Call] = ()


class Drafted(BaseModel):
    """A skill as the model words it."""

    name: str
    description: str
    steps: str


def candidates(db: Connection, message_id: int) -> list[Task]:
    """The task, then the earlier ones that used mostly the same tools, the latest first."""
    done = select(items.c.id, items.c.text, done_tasks.c.tools).join(done_tasks)
    done = done.where(items.c.id <= message_id, items.c.text.is_not(None), ~items.c.replaced)
    tasks = [
        Task(row.id, head_within(row.text, _ASKED_TOKENS), frozenset(row.tools))
        for row in db.execute(done.order_by(done_tasks.c.message_id.desc()).limit(_LATEST_TASKS))
    ]
    if not tasks or tasks[0].id != message_id:
        return []
    used = tasks[0].tools
    return [each for each in tasks if len(each.tools & used) * 2 >= len(each.tools | used)]


def repeated(embedder: Embedder, tasks: Sequence[Task], known: Collection[str]) -> list[Task]:
    """The first task and those most like it, if they are enough and none of `known` is like it."""
    if len(tasks) < TIMES:
        return []
    vectors = embedder.embed([*(each.asked for each in tasks), *known])
    likeness = (vectors @ vectors[0] - embedder.floor) / (1 - embedder.floor)
    if (likeness[len(tasks) :] >= _LEAST_LIKENESS).any():
        return []
    alike = [task for task, near in zip(tasks, likeness, strict=False) if near >= _LEAST_LIKENESS]
    return alike[:TIMES] if len(alike) >= TIMES else []


async def _draft(model: BackgroundModel, tasks: Sequence[Task]) -> str | None:
    """The SKILL.md, if the model sees a procedure. It is shown no result, which may be anyone's."""
    import yaml

    share = model.reading_tokens // len(tasks)
    times = []
    for task in tasks:
        lines = [f"Asked: {task.asked}", *(f"{c.tool}({c.arguments})" for c in task.calls)]
        times.append(head_within("\n".join(map(as_one_line, lines)), share))
    answer = await model.instruct(_PROMPT, "\n\n".join(times))
    for skill in filter(None, read_list(answer, "skills", Drafted)):
        name = "-".join(re.findall(r"[a-z0-9]+", skill.name.lower()))[:_NAME_CHARS].strip("-")
        about = {"name": name, "description": redact(" ".join(storable(skill.description).split()))}
        front = yaml.safe_dump(about, allow_unicode=True, sort_keys=False, width=SKILL_CHARS)
        text = f"---\n{front}---\n\n{redact(storable(skill.steps)).strip()}\n"
        names_a_tool = any(tool in skill.steps for task in tasks for tool in task.tools)
        if all(about.values()) and names_a_tool and len(text) <= SKILL_CHARS:
            return text
    return None


class SkillCandidates:
    """Notices a task that is done for the third time, and drafts a SKILL.md from those times."""

    def __init__(self, context: FeatureContext) -> None:
        self._context, self._memory, self._record = context, context.memory, context.memory.record
        self._one_at_a_time = asyncio.Lock()

    def notice(self, run: Run) -> None:
        if (run.terms.driver, run.audience, run.status) != ("owner", PRIVATE, "done"):
            return
        used = {call.tool for call in self._done(run.id)}
        if tools := sorted(tool for tool in used if not tool.startswith(_HOUSEKEEPING)):
            with self._record.write(durable=False) as db:
                db.execute(done_tasks.delete().where(done_tasks.c.message_id == run.id))
                db.execute(done_tasks.insert(), {"message_id": run.id, "tools": tools})
                enough = len(candidates(db, run.id)) >= TIMES
            if enough:
                self._context.jobs.request(SKILL_JOB, message=run.id)

    async def propose(self, message: int) -> None:
        async with self._one_at_a_time:
            erasures, tasks, asked = await asyncio.to_thread(self._gather, message)
            if not tasks:
                return
            model = await self._context.models.background(SKILL_JOB)

            async def read(batch: Batch) -> str | None:
                readable = {item.id for item in batch.texts}
                return await _draft(model, [task for task in tasks if task.id in readable])

            sample = partial(_draft, model, [Task(0, samples.MESSAGES[0].text or "", frozenset())])
            drafted = await Reader(SKILL_JOB, self._record, read, sample).as_one(asked)
            await asyncio.to_thread(self._journal, tasks, erasures, drafted[1] if drafted else None)

    def install(self, entry: JournalEntry) -> None:
        path = self._path(entry)
        if path.exists() or path.parent.name in Skills(self._memory.home.skills).all():
            raise InputError(f"There is already a skill named {path.parent.name!r}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_private(path, entry.words)

    def erase(self, item_ids: list[int]) -> None:
        """Delete the skills drawn from erased turns. Lines added by hand are set aside."""
        installed = proposals.c.action == "skill", proposals.c.status == "applied"
        with self._record.read() as db:
            accepted = journal.entries(db, *installed)
        for entry in accepted:
            if entry.id in item_ids and (path := self._path(entry)).is_file():
                lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
                if own := _added(lines, entry.words.splitlines()):
                    kept = self._memory.home.root / f"skill-{entry.id}.txt"
                    write_private(kept, "\n".join(own) + "\n")
                path.unlink()
                with suppress(OSError):  # The owner keeps other files in it.
                    path.parent.rmdir()

    def _path(self, entry: JournalEntry) -> Path:
        import yaml

        name = next(yaml.safe_load_all(entry.words))["name"]
        return self._memory.home.skills / str(name) / "SKILL.md"

    def _gather(self, message: int) -> tuple[int, list[Task], list[Item]]:
        """The erasures so far, the repeated tasks with their calls, and the requests for them."""
        drawn_from = select(proposals.c.about).where(proposals.c.action == "skill")
        with self._record.read() as db:
            erasures, tasks = erasures_so_far(db), candidates(db, message)
            asked = load_items(db, [task.id for task in tasks])
            # A request from each kind of task that has had its proposal.
            proposed = load_items(db, [about[0] for about in db.scalars(drawn_from)]).values()
        known = [head_within(each.text, _ASKED_TOKENS) for each in proposed if each.text]
        tasks = repeated(self._memory.search.embedder, tasks, known)
        tasks = [replace(task, calls=self._done(task.id)) for task in tasks]
        return erasures, tasks, [asked[task.id] for task in tasks]

    def _done(self, run_id: int) -> list[Call]:
        with self._record.read() as db:
            return [call for call in calls_of(read_journal(db, run_id)) if call.state == "done"]

    def _journal(self, tasks: list[Task], erasures: int, skill: str | None) -> None:
        ids = [task.id for task in tasks]
        status, reason = "waiting", "you have asked for this three times"
        if not skill:
            status, reason = "rejected", "no procedure came of them"
        with self._record.write() as db:
            if not lost_words_since(db, erasures, load_items(db, ids).values()):
                run_id = history.begin_run(db, "skill")
                journal.add(db, run_id, "skill", ids, skill or "", status=status, reason=reason)


def _added(lines: list[str], drafted: list[str]) -> list[str]:
    """The new lines. One that was only touched up may still hold what is being erased."""
    return [line for line in lines if line.strip() and not get_close_matches(line, drafted, 1)]
