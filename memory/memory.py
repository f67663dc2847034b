"""`agent.memory`: one agent's record, indexes, facts and entities, put together."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from ..config.errors import InputError, ModelError
from ..config.limits import RECALL_HITS
from ..config.paths import Home, StrPath
from ..config.settings import Settings
from ..record.branches import Branch
from ..record.database import open_record
from ..record.items import Item, is_entity_id, load_item, parse_id
from ..record.jobs import JobQueue
from ..record.messages import Message, as_messages
from ..record.runs import tool_stats
from ..record.runs.tool_stats import ToolStats
from ..record.spending.budget import Budget
from ..record.storing import Draft, store
from ..record.threads import MAIN, Threads
from ..record.traces import Traces
from ..record.usage import UsageLedger
from .background_model import has_background_model
from .batches.tables import unmined
from .browsing import Browsing
from .entities import names
from .entities.entities import Entities
from .erasure.plans import Preview, Target, preview
from .explaining import Explanation, explain
from .facts import backlog
from .facts.backlog import BACKLOG_JOB, EXTRACT_JOB, Estimate, Portion, estimate
from .facts.facts import Facts, Revision, checked_fact, set_shared, shared_facts
from .facts.policy import Proposal
from .facts.portraits import PORTRAITS_JOB, portrait_id
from .importers.base import DateOrder, ImportOptions, SameName
from .importers.report import ImportReport
from .importers.times import parse_time
from .importing import FindExport, import_paths
from .index import terms
from .index.indexer import INDEX_JOB, Progress, no_progress
from .observations import log
from .observations.log import Observation
from .past.past import Past
from .personalities import Personalities
from .projections import PROJECTIONS
from .search.arms import Indexes
from .search.engine import Search
from .search.entity_arm import search_graph
from .search.hits import Hit, as_hits
from .search.query import Query
from .search.scope import Scope
from .upkeep import Upkeep
from .window import Windows


class Memory:
    """One agent's memory: recall, import, remember, correct and explain."""

    def __init__(self, home: Home, settings: Settings, find_export: FindExport) -> None:
        self._find_export = find_export
        self.home, self.settings, self.zone = home, settings, settings.zone
        self.record = open_record(home, settings, PROJECTIONS)
        self.search = Search(
            self.record, home, settings.recall, self.zone, {"entities": self._entity_arm}
        )
        self.indexer = self.search.indexer
        self.entities = Entities(self.record, home, self.search.embedder, settings.neo4j)
        self.upkeep = Upkeep(self.record, self.indexer, self.entities)
        self.past = Past(self.record, self.search, self.zone, self.upkeep.wait)
        self.facts = Facts(self.record)
        self.browse = Browsing(self.record, self.entities, self.zone)
        self.extracts = settings.memory.facts and has_background_model(settings)
        self.threads = Threads(self.record)
        self.windows = Windows(self.record)
        self.personalities = Personalities(self.record, home.personalities)
        self.jobs = JobQueue(self.record)
        self.budget = Budget(home, settings, self.record)
        self.usage = UsageLedger(self.record, self.zone, self.budget)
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
        from `now`. `as_of` answers from what had been said, and held, at that moment.
        """
        if limit is not None and not 1 <= limit <= RECALL_HITS:
            raise InputError(f"The limit must be from 1 to {RECALL_HITS}.")
        _require_zones(now, since, until, as_of)
        self.upkeep.wait()
        ends = [moment.timestamp() for moment in (until, as_of) if moment]
        scope = Scope(
            since=since and since.timestamp(),
            until=min(ends, default=None),
            as_of=as_of and as_of.timestamp(),
        )
        now = now or as_of or datetime.now(UTC)
        return self.search.run(query, now, scope, self.settings.recall.budget_tokens, limit)

    def import_file(
        self,
        path: StrPath,
        *,
        me: str | None = None,
        date_order: DateOrder | None = None,
        extract: bool | None = None,
        progress: Progress = no_progress,
    ) -> ImportReport:
        """Import a document, or a history whose owner is named `me`. It is indexed on return."""
        return self.import_files(
            [path], me=me, date_order=date_order, extract=extract, progress=progress
        )[0]

    def import_files(
        self,
        paths: Sequence[StrPath],
        *,
        me: str | None = None,
        date_order: DateOrder | None = None,
        include_erased: bool = False,
        trust: bool = False,
        extract: bool | None = None,
        same_name: SameName = "update",
        wait: bool = True,
        progress: Progress = no_progress,
    ) -> list[ImportReport]:
        """Import files, folders and archives. All are checked before any is stored.

        Without `wait`, it returns once keywords find the texts; the worker does the rest.
        With `extract` False no background work shows them to a model, and with True they are
        mined for facts. Otherwise only a small import is.
        """
        languages = self.settings.events.ocr_languages
        options = ImportOptions(
            self.zone, me, date_order, include_erased, trust, extract, same_name, languages
        )
        reports = import_paths(self.record, self.home, paths, options, progress, self._find_export)
        self._request_backlog()
        if wait:
            self.finish_indexing(progress)
        return reports

    def finish_indexing(self, progress: Progress = no_progress) -> None:
        """Give the owner's messages their vectors, then find the names, then embed the rest."""
        with suppress(ModelError):  # Reported below, after the names, which need no embedder.
            self.indexer.catch_up(progress, owners_only=True)
            for follow in self.upkeep.after_import:
                follow()
        self.upkeep.find_entities(progress)
        try:
            self.indexer.catch_up(progress)
        except ModelError as error:
            self.jobs.enqueue(INDEX_JOB)
            raise ModelError(
                f"The texts are stored and can be found by keyword; vectors will follow. {error}"
            ) from error

    def extraction_estimate(self, *, declined_too: bool = False) -> Estimate:
        """What it would cost to mine the large imports that wait for the owner's consent."""
        which = (~unmined.c.permitted,) if declined_too else backlog.UNASKED
        with self.record.read() as db:
            return estimate(db, self.settings, self.budget, *which)

    def permit_extraction(self, *, declined_too: bool = False) -> None:
        """Consent to mining what waits, and make it due now.

        What was imported with `extract=False` stays out, unless `declined_too`.
        """
        with self.record.write() as db:
            backlog.permit_all(db, declined_too=declined_too)
            lanes = backlog.make_due(db, self.settings.memory.idle_seconds)
        if self.settings.memory.facts:
            for lane in lanes:
                self.jobs.enqueue(EXTRACT_JOB, lane=lane)
        self._request_backlog()

    def decline_extraction(self) -> None:
        """Say no to what waits for consent, so that a yes to a later import does not cover it."""
        with self.record.write() as db:
            backlog.decline(db, 0)

    def next_to_extract(self, lane: int) -> Portion | None:
        chosen = self.settings.memory
        with self.record.read() as db:
            return backlog.next_talk(db, lane, chosen.extract_every_tokens, chosen.idle_seconds)

    def remember(self, text: str, at: datetime | None = None, replaces: str | None = None) -> Hit:
        """Store the owner's own fact, true since `at`. It ends the fact `replaces`, if given."""
        _require_zones(at)
        old = [parse_id(replaces)] if replaces else []
        proposal = Proposal(checked_fact(text), "owner", at or datetime.now(UTC), replaces=old)
        return self.publish(self.facts.add(proposal))

    def remember_from(self, client: str, text: str, replaces: str | None = None) -> Hit:
        """Store a fact that another assistant states.

        It is marked as outside text, names its writer, and cannot end a fact of the owner's.
        """
        text, old = checked_fact(text), [parse_id(replaces)] if replaces else []
        with self.record.write() as db:
            (said,) = store(db, [Draft("enclosure", text, "external", speaker=client)])
            source = load_item(db, said)
        proposal = Proposal(text, "external", datetime.now(UTC), source, replaces=old)
        return self.publish(self.facts.add(proposal))

    def correct(self, fact_id: str, text: str) -> Hit:
        """Put right a fact that was never true."""
        return self.publish(self.facts.correct(parse_id(fact_id), checked_fact(text)))

    def remove(self, fact_id: str) -> None:
        """Take a fact out of recall. It is not erased, and `restore` brings it back."""
        self.facts.remove(parse_id(fact_id))
        self._request_portraits()

    def restore(self, fact_id: str) -> Hit:
        """Bring back a fact that was removed, or whose adding was undone."""
        self.facts.restore(parse_id(fact_id))
        return self.publish(parse_id(fact_id))

    def publish(self, fact_id: int) -> Hit:
        """Bring the indexes and portraits up to date with a fact that was just stored."""
        self.upkeep.index_soon([fact_id])
        self._request_portraits()
        with self.record.read() as db:
            return as_hits(db, [fact_id], self.zone)[0]

    def known(self, limit: int = 50, *, past: bool = False) -> list[Hit]:
        """The facts that hold, most recently learned first; with `past`, ended ones too."""
        ids = self.facts.ids(limit, past=past)
        with self.record.read() as db:
            return as_hits(db, ids, self.zone)

    def share(self, fact_id: str, *, shared: bool = True) -> Hit:
        """Mark a fact as fit for the web reader to know, and so for any site; or unmark it."""
        with self.record.write() as db:
            set_shared(db, parse_id(fact_id), shared)
            return as_hits(db, [parse_id(fact_id)], self.zone)[0]

    def shared(self) -> list[Hit]:
        """The facts that the web reader knows."""
        with self.record.read() as db:
            return as_hits(db, [fact.id for fact in shared_facts(db)], self.zone)

    def why(self, memory_id: str) -> Explanation:
        """The sources and revisions of a memory, or of the portrait of an entity such as e12."""
        entity = self.entities.get(memory_id) if is_entity_id(str(memory_id)) else None
        with self.record.read() as db:
            item_id = portrait_id(db, entity.id) if entity else parse_id(memory_id)
            if item_id is None:
                raise InputError(f"No portrait yet. See `everthread entities show {memory_id}`.")
            return explain(db, item_id, self.zone)

    def undo(self, reference: str) -> list[Revision]:
        """Revert a revision (`r7`), a whole run (`run3`), or a fact's latest revision (its id)."""
        undone = self.facts.undo(str(reference))
        self._request_portraits()
        return undone

    def preview_forgetting(self, target: Target) -> Preview:
        self.personalities.all()  # Keeps any edit of the owner's, so that it is searched too.
        self.upkeep.find_entities()
        return preview(self.record, self.threads, self.entities, target, self.zone)

    def observations(self, thread: str = MAIN) -> list[Observation]:
        """The thread's observation log, in its densest generation."""
        head_id = self.threads.get(thread).head_id
        with self.record.read() as db:
            branch = Branch.ending_at(db, head_id)
            return log.read(db, [part.id for part in log.cover(db, branch, branch.length)])

    def tool_stats(self) -> dict[str, ToolStats]:
        """How each tool that was ever called has behaved."""
        with self.record.read() as db:
            return tool_stats.every(db)

    def parse_time(self, text: str) -> datetime:
        """A date or time as the owner writes it. One that names no zone is in theirs."""
        try:
            return parse_time(text, self.zone)
        except ValueError as error:
            raise InputError(f"{error}.") from None

    def messages(self, found: Sequence[Item]) -> list[Message]:
        with self.record.read() as db:
            return as_messages(db, found, self.zone, self.home.root)

    def message(self, message_id: int | str) -> Message:
        with self.record.read() as db:
            item = load_item(db, parse_id(message_id))
        if item.kind != "message" or item.text is None:
            raise InputError(f"There is no message {message_id}.")
        return self.messages([item])[0]

    def close(self) -> None:
        self.upkeep.close()
        self.budget.close()
        self.entities.close()
        self.search.close()
        self.record.close()
        # These caches belong to the process, and must not keep this agent's words.
        terms.clear_caches()
        names.clear_caches()

    def _entity_arm(self, indexes: Indexes, query: Query) -> list[int]:
        return search_graph(self.entities.graph(), indexes, query)

    def _request_backlog(self) -> None:
        with self.record.read() as db:
            is_needed = self.settings.memory.facts and backlog.has_backlog(db)
        if is_needed:
            self.jobs.enqueue(BACKLOG_JOB)

    def _request_portraits(self) -> None:
        if self.extracts:
            self.jobs.enqueue(PORTRAITS_JOB)


def _require_zones(*moments: datetime | None) -> None:
    if any(moment and not getattr(moment, "tzinfo", None) for moment in moments):
        raise InputError("Give times with their zone, such as datetime.now(UTC).")
