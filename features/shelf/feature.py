"""Topic slices and the shelf of episodes, as `agent.shelf`."""

import asyncio
import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from datetime import date, datetime, timedelta
from functools import cached_property
from pathlib import Path

from ...config.errors import EverthreadError, InputError, StorageError
from ...config.health import Check
from ...config.paths import Home
from ...config.settings import Settings
from ...memory.budgets import Budgets
from ...memory.erasure.erasing import Intent
from ...memory.erasure.plans import Preview, Target
from ...memory.quoting import defused
from ...memory.secrets import find_secrets, redact
from ...record.database import Record, has_record, place_of
from ...record.items import PRIVATE
from ...record.runs.run import Run
from ...tools.taint import Section
from ...tools.tool import Tool, ToolContext
from ..feature import Confirmation, Feature, FeatureContext, JobHandler, Periodic
from . import catalogue, drafts, entries, erasure
from .composer import refusing
from .entries import SHARED, ShelfEntry
from .episode import NOTHING, parse
from .folder import Folder, shelf_names
from .shelves import Shelves
from .syncer import lock_of, shelves_of
from .topics.jobs import Topics
from .topics.slicer import current_messages
from .topics.timeline import Period, Unit, timeline

log = logging.getLogger(__name__)

_MOST_ROWS = 20
_LOOK_SECONDS = 30
_OPEN_FOR = timedelta(days=7)


def _faults(folder: Folder, known: list[ShelfEntry], today: date) -> Iterator[str]:
    failing = {path: faults for path in folder.files if (faults := folder.faults(path))}
    yield from (f"{path}: {'; '.join(faults)}." for path, faults in failing.items())
    tracked, leaks = _history(folder.path, set(folder.blobs.values()))
    for path, kinds in leaks.items():
        yield (
            f"git holds a secret ({', '.join(kinds)}) in a version of {path}. "
            "Erase it with `everthread forget --matching`."
        )
    listed = [
        entry
        for entry in folder.entries(known, today)
        if entry.state != "removed" and (entry.path in tracked or entry.path not in failing)
    ]
    if drift := folder.drift(entries.newest_first(listed)):
        yield f"index drift: {min(drift)} does not match the episodes. Run `everthread shelf sync`."


def _history(folder: Path, checked: set[str]) -> tuple[set[str], dict[str, list[str]]]:
    """The paths that are committed, and the secrets in versions of files other than those."""
    from dulwich.diff_tree import tree_changes
    from dulwich.objects import Commit
    from dulwich.repo import Repo

    from . import repository

    if not (folder / ".git").exists():
        return set(), {}
    leaks = {}
    try:
        with Repo(folder) as repo:
            tracked, store = set(repository.tracked(repo)), repo.object_store
            if not tracked:
                return set(), {}
            for step in repo.get_walker():
                parents = (store[each] for each in step.commit.parents[:1] if each in store)
                before = next((each.tree for each in parents if isinstance(each, Commit)), None)
                changes = tree_changes(store, before, step.commit.tree)
                for new in (change.new for change in changes if change.new):
                    path = repository.text_of(new.path)
                    if new.sha.decode() in checked or catalogue.is_generated(path):
                        continue
                    data = store[new.sha].as_raw_string() if path.endswith(".md") else b""
                    if kinds := find_secrets(data.decode(errors="ignore")):
                        leaks[path] = kinds
    except Exception as error:
        raise repository.unusable(folder, error) from error
    return tracked, leaks


def _require_private(context: ToolContext) -> None:
    if context.scope.audience != PRIVATE:
        raise InputError("The shelf is private.")


class Shelf(Feature, Shelves):
    """The shelves, their section of the prompt, and the jobs that draft episodes."""

    def __init__(self, context: FeatureContext) -> None:
        Feature.__init__(self, context)
        Shelves.__init__(self, self.memory.home, self.memory)
        self.topics = Topics(context, self)
        self._ceiling = self.memory.settings.shelf.index_tokens
        self._section = ("", 0), Section()
        self._complaint = ""
        self._pick_up_edits()

    def timeline(
        self, by: Unit = "day", since: date | None = None, until: date | None = None, limit: int = 0
    ) -> list[Period]:
        """The days or weeks in which anything happened, newest first.

        With no `since`, they are the last `limit` or, by default, those of the last few weeks.
        """
        shelved = self.episodes()
        with self.memory.record.read() as db:
            return timeline(db, shelved, self.memory.zone, by, since, until, limit)

    def preview_purge(self, *names: str | int) -> Preview:
        """Plan their erasure, for `agent.forget`. The messages that they were written from stay."""
        return self.context.preview_erasure(Target([str(self.get(name).id) for name in names]))

    async def before_turn(self) -> None:
        await asyncio.to_thread(self._pick_up_edits)
        context_tokens = (await self.context.models.get()).main.context_tokens
        budgets = Budgets.of(self.memory.settings, context_tokens)
        self._ceiling = min(self.memory.settings.shelf.index_tokens, budgets.sections // 2)

    def periodic(self) -> Iterable[Periodic]:
        return [Periodic(self._pick_up_edits, _LOOK_SECONDS, at_start=False)]

    def prompt(self) -> Section:
        key = self.syncer.version(), self._ceiling
        if key[0] and key != self._section[0]:
            entries = self._load("shelved", "expired")
            text = catalogue.section(entries, self._ceiling)
            self._section = key, Section.summing_up(text, (each.is_trusted for each in entries))
        return self._section[1]

    def tools(self) -> Iterable[Tool]:
        read, draft = self._tools
        return [read, draft] if self.prompt().text else [draft]

    def shelf_read(self, context: ToolContext, name: str) -> str:
        """Open an episode or a page of the shelf's index, by its path or #id."""
        _require_private(context)
        text, told = self.open(name)
        context.sources += (entry.id for entry in told)
        if len(told) != 1 or text != (entry := told[0]).text:
            return defused(text)
        context.external = entry.origin in ("other", "external")
        heading = f"#{entry.id} {entry.name}"
        if entry.outdated:
            heading += " A fact that it rests on has changed since."
        if entry.state != "shelved":
            heading += f" It is {entry.state}."
        return defused(f"{heading}\n{text}")

    def shelf_draft(self, context: ToolContext, markdown: str, shelf: str = SHARED) -> str:
        """When asked to, draft an episode of this work for the owner to confirm.

        markdown: "# Title", then ## Digest (120 words at most), Done, Decided, Rejected, Errors,
        Open. Front matter may set category: topics, wrap-ups or experiments. shelf: a project.
        """
        _require_private(context)
        with refusing("The draft"):
            entry = self.checked(markdown, shelf)
        with context.memory.record.read() as db:
            messages = current_messages(db, context.run.thread_id)
        draft = drafts.propose(self, entry, messages, tainted=context.taint.tainted)
        if draft.state != "draft":
            return f"It is on the shelf already, as {draft.name}."
        return (
            f"Drafted as #{draft.id}. It is shelved once the owner confirms it: in the dashboard, "
            f"in Telegram, or with `everthread shelf confirm {draft.id}`."
        )

    def after_turn(self, run: Run) -> None:
        self.topics.after_turn(run)

    def jobs(self) -> Mapping[str, JobHandler]:
        return self.topics.jobs()

    def briefing(self, now: datetime) -> Mapping[str, list[tuple[int, str]]]:
        since, still_open = now.astimezone(self.memory.zone).date() - _OPEN_FOR, []
        for each in self.episodes():
            if each.state == "shelved" and each.date >= since:
                points = parse(each.body).sections.get("Open", "")
                if not NOTHING.fullmatch(points):
                    line = " ".join(points.lstrip("-* ").split())
                    still_open.append((each.id, f"{each.title}: {line}"))
        return {"Still open": still_open}

    def confirmations(self) -> list[Confirmation]:
        return [
            Confirmation(str(draft.id), f"Shelve this episode? {draft.title}", draft.body)
            for draft in self.drafts()
        ]

    def resolve(self, key: str, accept: bool) -> str:
        if accept:
            return f"Shelved as {self.confirm(key).name}."
        self.reject(key)
        return "The draft is discarded."

    def preview_erasure(self, plan: Preview) -> None:
        if self.syncer.version() or self.root.exists():
            named = plan.target.entities if plan.target else []
            erasure.preview(
                self.syncer, plan, [self.memory.entities.get(each).name for each in named]
            )

    def erase(self, intent: Intent) -> None:
        if self.root.exists():
            erasure.erase(self.syncer, intent)

    def after_erase(self) -> None:
        self._pick_up_edits()
        self._section = ("", 0), Section()
        self.topics.slice_again()

    @staticmethod
    def clone(source: Home, copy: Home) -> None:
        if shelves_of(source).exists():
            with lock_of(source):
                shutil.copytree(shelves_of(source), shelves_of(copy), symlinks=True)

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterable[Check]:
        root, known = shelves_of(home), []
        if not (names := shelf_names(root)):
            return
        if has_record(home):  # Its own faults have a row of their own.
            with (
                suppress(StorageError),
                closing(Record(place_of(home), read_only=True)) as record,
                record.read() as db,
            ):
                known = entries.load(db)
        today = datetime.now(settings.zone).date()
        for name in names:
            folder = Folder(root / name, settings.shelf.redact)
            own = [entry for entry in known if entry.shelf == name]
            try:
                faults = [redact(each) for each in _faults(folder, own, today)]
            except StorageError as error:
                faults = [str(error)]
            if len(faults) > _MOST_ROWS:
                faults[_MOST_ROWS:] = [f"and {len(faults) - _MOST_ROWS:,} more faults"]
            yield from (Check(f"shelf {name}", "fault", fault) for fault in faults)
            if not faults:
                yield Check(f"shelf {name}", "ok", f"episodes: {len(folder.files):,}")

    @cached_property
    def _tools(self) -> tuple[Tool, Tool]:
        category = "the shelf of episodes"
        return (
            Tool.of(self.shelf_read, risk="read", external=False, category=category),
            # A draft does nothing until the owner confirms it.
            Tool.of(self.shelf_draft, risk="contained", external=False, category=category),
        )

    def _pick_up_edits(self) -> None:
        """Sync, and only warn of a failure: a damaged shelf must not stop the conversation."""
        try:
            self.syncer.sync()
        except EverthreadError as error:
            if str(error) != self._complaint:
                log.warning("The shelf is not up to date: %s", error)
            self._complaint = str(error)
