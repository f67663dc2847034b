"""Erasure across the parts: memory, checkpoints, and the agents cloned from this one."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from filelock import FileLock

from ..memory.erasure import erasing
from ..memory.erasure.erasing import COMPACT_JOB
from ..memory.erasure.plans import Preview, PreviewChanged, Target, preview_of, stamp_of
from ..memory.erasure.reach import Seeds
from ..memory.facts.portraits import PORTRAITS_JOB
from ..memory.observations.keeper import REBUILD_JOB
from ..record.turns import end_baseless_runs
from .forks import clones_of

if TYPE_CHECKING:
    from .core import Core


def preview(core: "Core", target: Target) -> Preview:
    plan = core.memory.preview_forgetting(target)
    _complete(core, plan)
    return plan.without(*target.keep) if target.keep else plan


def forget(core: "Core", plan: Preview) -> None:
    """Erase what the preview lists. If that is no longer all there is, nothing is erased."""
    with _erasing(core):
        _finish(core)
        if _may_be_stale(core, plan):
            plan = _confirmed(core, plan)
        if plan:
            erasing.declare(core.memory.record, plan)
            _finish(core)


def finish_erasures(core: "Core") -> None:
    """Runs whenever an agent is opened, before it can recall anything."""
    if erasing.unfinished(core.memory.record):
        with _erasing(core):
            _finish(core)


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


def _erasing(core: "Core") -> FileLock:
    return FileLock(core.home.root / "erasing.lock")


def _complete(core: "Core", plan: Preview) -> None:
    """Add what the parts and the clones hold."""
    for part in core.parts:
        part.preview_forgetting(plan)
    for home in clones_of(core.home):
        with closing(type(core)(home)) as clone:
            found = _preview_in_clone(core, clone, plan)
        name = home.root.name
        if found:
            plan.clones[name] = found
        notes = [each for each in found.notes if each not in plan.notes]
        plan.notes.extend(f"In the agent {name}: {each}" for each in notes)


def _preview_in_clone(core: "Core", clone: "Core", plan: Preview) -> Preview:
    """Its copies of what goes here. It may also hold a text that this agent no longer does."""
    memory, reach, needle = clone.memory, plan.reach, plan.target.matching
    memory.personalities.all()  # Keeps any edit of the owner's, so that it is searched too.
    with core.memory.record.read() as original, memory.record.read() as db:
        copies = erasing.copies_in(db, original, {*reach.named, *reach.stated})
        seeds = Seeds(
            copies & reach.named,
            needle,
            stated={key: spans for key, spans in reach.stated.items() if key in copies},
            phrases=reach.repeats.phrases,
            lines=plan.personality_lines,
        )
        found = replace(
            preview_of(memory.record, db, seeds, memory.zone), target=Target(matching=needle)
        )
    _complete(clone, found)
    return found


def _may_be_stale(core: "Core", plan: Preview) -> bool:
    core.memory.personalities.all()
    with core.memory.record.read() as db:
        return stamp_of(db) != plan.stamp or bool(clones_of(core.home))


def _confirmed(core: "Core", plan: Preview) -> Preview:
    """The preview worked out anew, provided that it lists what the owner saw."""
    now = preview(core, replace(plan.target, keep=()))
    ticked = now.without(*now.listing.keeping_as(plan.target.keep).keep)
    if ticked.listing.digest != plan.listing.digest:
        raise PreviewChanged(ticked)
    return ticked


def _finish(core: "Core") -> None:
    memory = core.memory
    for erasure_id, intent in erasing.unfinished(memory.record).items():
        for home in (each for each in clones_of(core.home) if each.root.name in intent.clones):
            with closing(type(core)(home)) as clone:
                erasing.declare(clone.memory.record, intent.clones[home.root.name])
                finish_erasures(clone)
        for part in core.parts:
            part.erase(intent)
        erasing.carry_out(memory.record, memory.personalities, intent)
        if intent.personality_names:
            core.checkpoints().rename_personalities(partial(intent.new_name, memory.record))
        tidy_up(core)
        erasing.settle(memory.record, erasure_id)
        if intent.cuts:
            memory.upkeep.index_soon([cut.item_id for cut in intent.cuts])
