"""Erasure everywhere: in memory, the checkpoints, the features, and this agent's clones."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial

from filelock import FileLock

from ..checkpoints.lazy import LazyCheckpoints
from ..config.paths import Home
from ..features.feature import Feature, Jobs
from ..memory.erasure import erasing
from ..memory.erasure.erasing import COMPACT_JOB
from ..memory.erasure.plans import Preview, PreviewChanged, Target, preview_of, stamp_of
from ..memory.erasure.reach import Seeds
from ..memory.facts.portraits import PORTRAITS_JOB
from ..memory.memory import Memory
from ..memory.observations.keeper import REBUILD_JOB
from ..record.turns import end_baseless_runs
from ..record.withdrawal import erasures_so_far
from .forks import clones_of


@dataclass(frozen=True)
class Eraser:
    """Previews and carries out one agent's erasures."""

    memory: Memory
    checkpoints: LazyCheckpoints
    features: Collection[Feature]
    jobs: Jobs
    open_clone: Callable[[Home], AbstractContextManager["Eraser"]]

    def preview(self, target: Target) -> Preview:
        chosen = (each for feature in self.features for each in feature.chosen_by(target))
        target = replace(target, ids=list(dict.fromkeys([*target.ids, *chosen])))
        plan = self.memory.preview_forgetting(target)
        self._complete(plan)
        return plan.without(*target.keep) if target.keep else plan

    def forget(self, plan: Preview) -> None:
        """Erase what the preview lists. If that is no longer all there is, nothing is erased."""
        with self._lock():
            self._finish()
            if self._may_be_stale(plan):
                plan = self._confirmed(plan)
            if phrase := (plan.target.matching or "").strip():
                from .erased_phrases import leave_mark

                with self.memory.record.read() as db:
                    leave_mark(self.memory.home, phrase, erasures_so_far(db))
            if plan:
                erasing.declare(self.memory.record, plan)
                self._finish()

    def finish_interrupted(self) -> None:
        """Finish any erasure that was cut off. It runs before an agent can recall anything."""
        if erasing.unfinished(self.memory.record):
            with self._lock():
                self._finish()

    def after_erase(self) -> None:
        """Do what follows any erasure from the record."""
        with self.memory.record.write() as db:
            end_baseless_runs(db)
        if self.memory.home.checkpoints.exists() or self.memory.settings.database_url:
            self.checkpoints.load().drop_all_steps()
        for feature in self.features:
            feature.after_erase()
        for job in (COMPACT_JOB, REBUILD_JOB, PORTRAITS_JOB):
            self.jobs.request(job)

    def _lock(self) -> FileLock:
        return FileLock(self.memory.home.root / "erasing.lock")

    def _complete(self, plan: Preview) -> None:
        """Add what the features and the clones hold."""
        for feature in self.features:
            feature.preview_erasure(plan)
        for home in clones_of(self.memory.home):
            with self.open_clone(home) as clone:
                found = self._preview_in_clone(clone, plan)
            name = home.root.name
            if found:
                plan.clones[name] = found
            notes = [each for each in found.notes if each not in plan.notes]
            plan.notes.extend(f"In the agent {name}: {each}" for each in notes)

    def _preview_in_clone(self, clone: "Eraser", plan: Preview) -> Preview:
        """Its copies of what goes here. It may also hold a text that this agent no longer does."""
        memory, reach, needle = clone.memory, plan.reach, plan.target.matching
        memory.personalities.all()  # Keeps any edit of the owner's, so that it is searched too.
        with self.memory.record.read() as original, memory.record.read() as db:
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
        clone._complete(found)
        return found

    def _may_be_stale(self, plan: Preview) -> bool:
        self.memory.personalities.all()
        with self.memory.record.read() as db:
            return stamp_of(db) != plan.stamp or bool(clones_of(self.memory.home))

    def _confirmed(self, plan: Preview) -> Preview:
        """The preview worked out anew, provided that it lists what the owner saw."""
        now = self.preview(replace(plan.target, keep=()))
        ticked = now.without(*now.listing.keeping_as(plan.target.keep).keep)
        if ticked.listing.digest != plan.listing.digest:
            raise PreviewChanged(ticked)
        return ticked

    def _finish(self) -> None:
        memory = self.memory
        for erasure_id, intent in erasing.unfinished(memory.record).items():
            for home in (
                each for each in clones_of(self.memory.home) if each.root.name in intent.clones
            ):
                with self.open_clone(home) as clone:
                    erasing.declare(clone.memory.record, intent.clones[home.root.name])
                    clone.finish_interrupted()
            for feature in self.features:
                feature.erase(intent)
            erasing.carry_out(memory.record, memory.personalities, intent)
            if intent.personality_names:
                self.checkpoints.load().rename_personalities(
                    partial(intent.new_name, memory.record)
                )
            self.after_erase()
            erasing.finish(memory.record, erasure_id)
            if intent.cuts:
                memory.upkeep.index_soon([cut.item_id for cut in intent.cuts])
