"""Notices a task that is done for the third time, and drafts a SKILL.md from those times."""

import asyncio
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import Connection, select

from ...config.limits import storable
from ...memory.background_model import BackgroundModel
from ...memory.batches import samples
from ...memory.batches.reader import Batch, Reader
from ...memory.quoting import as_one_line
from ...models.encoders import Embedder
from ...models.structured import read_list
from ...models.tokens import head_within
from ...record.database import Record
from ...record.items import Item, load_items
from ...record.schema import items
from .tables import done_tasks, proposals

SKILL_JOB = "propose_skill"
TIMES = 3
SKILL_CHARS = 3_000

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


class Drafted(BaseModel):
    """A skill as the model words it."""

    name: str
    description: str
    steps: str


def is_work(tool: str) -> bool:
    """Whether the tool can be a step of a task. The agent's own housekeeping is not."""
    return not tool.startswith(
        ("memory_", "personality_", "skill_", "shelf_", "config_", "schedule_", "task_")
    )


def note_done(db: Connection, message_id: int, tools: Collection[str]) -> None:
    db.execute(done_tasks.delete().where(done_tasks.c.message_id == message_id))
    db.execute(done_tasks.insert(), {"message_id": message_id, "tools": sorted(tools)})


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


def settled(db: Connection) -> list[str]:
    """A request from each kind of task that has had its proposal."""
    drawn_from = db.scalars(select(proposals.c.about).where(proposals.c.action == "skill"))
    asked = load_items(db, [about[0] for about in drawn_from]).values()
    return [head_within(each.text, _ASKED_TOKENS) for each in asked if each.text]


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


async def draft_from(
    record: Record, model: BackgroundModel, calls: Mapping[Task, Sequence[str]]
) -> str | None:
    """The skill drawn from those of the tasks that the model will read."""

    def requests() -> list[Item]:
        with record.read() as db:
            found = load_items(db, [task.id for task in calls])
        return [found[task.id] for task in calls]

    async def read(batch: Batch) -> str | None:
        tasks = [task for task in calls if any(task.id == item.id for item in batch.texts)]
        return await _draft(model, tasks, [calls[task] for task in tasks])

    sample = Task(0, samples.MESSAGES[0].text or "", frozenset())
    reader = Reader(SKILL_JOB, record, read, lambda: _draft(model, [sample], [[]]))
    drafted = await reader.as_one(await asyncio.to_thread(requests))
    return drafted[1] if drafted else None


async def _draft(
    model: BackgroundModel, tasks: Sequence[Task], calls: Sequence[Sequence[str]]
) -> str | None:
    """The SKILL.md, if the model sees a procedure. It is shown no result, which may be anyone's."""
    import yaml

    from ...memory.secrets import redact

    share = model.reading_tokens // len(tasks)
    times = (
        head_within("\n".join(map(as_one_line, [f"Asked: {task.asked}", *made])), share)
        for task, made in zip(tasks, calls, strict=True)
    )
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


def name_in(skill: str) -> str:
    import yaml

    return str(next(yaml.safe_load_all(skill))["name"])
