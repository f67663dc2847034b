"""Erasure across the parts: memory, checkpoints, and the agents cloned from this one."""

from contextlib import closing
from typing import TYPE_CHECKING

from filelock import FileLock

from ..memory.erasure import erasing
from ..memory.erasure.erasing import COMPACT_JOB, Intent
from ..memory.erasure.plans import Preview, Target, preview_of
from ..memory.facts.portraits import PORTRAITS_JOB
from ..memory.observations.keeper import REBUILD_JOB
from ..memory.storing import LAST_ID
from ..memory.turns import end_baseless_runs
from .forks import clones_of

if TYPE_CHECKING:
    from .core import Core


def preview(core: "Core", target: Target) -> Preview:
    plan = core.memory.preview_forgetting(target)
    for part in core.parts:
        part.preview_forgetting(plan)
    # A clone may hold the text though this agent no longer does.
    for home in clones_of(core.home) if target.matching else ():
        with closing(type(core)(home)) as clone:
            if found := preview(clone, Target(matching=target.matching)):
                plan.clones[home.root.name] = found
                plan.notes.extend(each for each in found.notes if each not in plan.notes)
    return plan


def forget(core: "Core", plan: Preview) -> None:
    with core.memory.record.read() as db:
        is_stale = db.execute(LAST_ID).scalar_one() != plan.last_id
    if is_stale and plan.target:  # What was said since the preview may quote it too.
        plan = preview(core, plan.target)
    erasing.declare(core.memory.record, plan)
    for name, in_clone in plan.clones.items():
        with closing(type(core)(core.home.fork(name))) as clone:
            forget(clone, in_clone)
    finish_erasures(core)


def finish_erasures(core: "Core") -> None:
    """Runs whenever an agent is opened, before it can recall anything."""
    memory = core.memory
    if not erasing.unfinished(memory.record):
        return
    with FileLock(core.home.root / "erasing.lock"):
        for erasure_id, intent in erasing.unfinished(memory.record).items():
            # Clones first: finding the copies takes the texts.
            for home in clones_of(core.home):
                with closing(type(core)(home)) as clone:
                    _forget_in_clone(core, clone, intent)
            for part in core.parts:
                part.erase(intent)
            erasing.carry_out(memory.record, memory.personalities, intent)
            tidy_up(core)
            erasing.settle(memory.record, erasure_id)


def tidy_up(core: "Core") -> None:
    """What follows any erasure from the record."""
    with core.memory.record.write() as db:
        end_baseless_runs(db)
    if core.home.checkpoints.exists() or core.settings.database_url:
        core.checkpoints().drop_all_steps()
    for part in core.parts:
        part.tidy_up()
    for job in (COMPACT_JOB, REBUILD_JOB, PORTRAITS_JOB):
        core.request(job)


def _forget_in_clone(core: "Core", clone: "Core", intent: Intent) -> None:
    record, personalities = core.memory.record, clone.memory.personalities
    known = {
        line
        for name in personalities.all()
        for v in personalities.versions(name)
        for line in v.source.splitlines()
    }
    lines = {line for line in known if record.keyed_hash(line).hex() in intent.lines}
    with record.read() as original, clone.memory.record.read() as db:
        plan = preview_of(db, erasing.copies_in(db, original, intent.roots), clone.memory.zone)
    plan.personality_lines.extend(lines)
    for part in clone.parts:
        part.preview_forgetting(plan)
    if plan:
        forget(clone, plan)
