"""One agent's memory, put together."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import combinations
from pathlib import Path

from ..config.errors import InputError, ModelError
from ..config.limits import RECALL_HITS
from ..config.paths import Home, StrPath
from ..config.settings import Settings
from .branches import Branch
from .importers.importer import Import, ImportReport
from .importers.jsonl import JsonLines
from .index.indexer import INDEX_JOB, Progress, no_progress
from .jobs import JobQueue
from .observations import log
from .observations.log import Observation
from .personalities import Personalities
from .record.database import Record
from .search.engine import Search
from .search.hits import Hit
from .search.scope import Scope
from .threads import MAIN, Threads
from .traces import Traces
from .usage import UsageLedger
from .window import Windows


class Memory:
    def __init__(self, home: Home, settings: Settings) -> None:
        self.settings, self.zone = settings, settings.zone
        self.record = Record(home.record)
        self.search = Search(self.record, home, settings.recall, self.zone, more_arms={})
        self.indexer = self.search.indexer
        self.threads = Threads(self.record)
        self.windows = Windows(self.record)
        self.personalities = Personalities(self.record, home.personalities)
        self.jobs = JobQueue(self.record)
        self.usage = UsageLedger(self.record, self.zone, settings.memory.background_tokens_per_day)
        self.traces = Traces(self.record)

    def recall(
        self,
        query: str,
        limit: int | None = None,
        now: datetime | None = None,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        as_of: datetime | None = None,
    ) -> list[Hit]:
        """What is remembered about the query, best first.

        `limit` replaces the token budget and the relevance cut. Relative dates in the query count
        from `now`. `as_of` answers as of that moment: nothing said later is returned.
        """
        if limit is not None and not 1 <= limit <= RECALL_HITS:
            raise InputError(f"The limit must be from 1 to {RECALL_HITS}.")
        if any(moment and moment.tzinfo is None for moment in (now, since, until, as_of)):
            raise InputError("Give times with their zone, such as datetime.now(UTC).")
        ends = [moment.timestamp() for moment in (until, as_of) if moment]
        scope = Scope(since=since and since.timestamp(), until=min(ends, default=None))
        now = now or as_of or datetime.now(UTC)
        return self.search.run(query, now, scope, self.settings.recall.budget_tokens, limit)

    def import_file(
        self, path: StrPath, *, me: str | None = None, progress: Progress = no_progress
    ) -> ImportReport:
        """Import a history, in which the owner is named `me`. It is indexed on return."""
        return self.import_files([path], me=me, progress=progress)[0]

    def import_files(
        self, paths: Sequence[StrPath], *, me: str | None = None, progress: Progress = no_progress
    ) -> list[ImportReport]:
        """Import files, and folders of them. All are checked before any is stored."""
        imports = {
            file: Import(self.record, JsonLines(file, self.zone, me))
            for path in paths
            for file in _files_at(Path(path).expanduser())
        }
        _check_together(imports, me)
        reports = [each.store(progress) for each in imports.values()]
        try:
            self.indexer.catch_up(progress)
        except ModelError as error:
            self.jobs.enqueue(INDEX_JOB)
            raise ModelError(
                f"The messages are stored and can be found by keyword; vectors will follow. {error}"
            ) from error
        return reports

    def observations(self, thread: str = MAIN) -> list[Observation]:
        """The thread's observation log, in its densest generation."""
        head_id = self.threads.get(thread).head_id
        with self.record.read() as db:
            branch = Branch.ending_at(db, head_id)
            return log.read(db, [part.id for part in log.cover(db, branch, branch.length)])

    def close(self) -> None:
        self.search.close()
        self.record.close()


def _files_at(path: Path) -> list[Path]:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{path}: is read twice, so it must be a file. Nothing was imported.")
    if not path.is_dir():
        return [path]
    if found := sorted(path.rglob("[!.]*.jsonl")):
        return found
    raise InputError(f"{path}: holds no .jsonl files. Nothing was imported.")


def _check_together(imports: dict[Path, Import], me: str | None) -> None:
    for (one, first), (other, second) in combinations(imports.items(), 2):
        if first.clashes_with(second):
            raise InputError(
                f"{one} and {other} give different messages the same thread and id. "
                "Nothing was imported."
            )
    speakers = {speaker for each in imports.values() for speaker in each.speakers}
    if me and me.strip().casefold() not in {speaker.casefold() for speaker in speakers}:
        raise InputError(
            f"No speaker is named {me!r}; there are {', '.join(sorted(speakers)[:10])}. "
            "Nothing was imported."
        )
