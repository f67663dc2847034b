"""What lets an interface look inside an agent: its graph, its checkpoints and its recall."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from ..checkpoints.lazy import LazyCheckpoints
from ..features.feature import Feature
from ..memory.memory import Memory
from ..memory.search.candidates import Candidate, Rankings, ranks_by_item
from ..memory.search.hits import Hit, as_hits
from ..memory.search.scope import Scope
from ..record import submissions, withdrawal
from ..record.details import DocumentDetail
from ..record.items import load_items, parse_id
from ..record.messages import Message
from ..record.runs import journal
from ..record.storing import LAST_ID
from .runner.runner import Runner
from .topology import Drawing, drawing_of

_NOTE_CHARS = 300


@dataclass(frozen=True)
class Stamp:
    """A version of the record, which differs whenever any process has changed it."""

    newest: int
    revision: int
    erasures: int
    waiting: tuple[int, ...]


@dataclass(frozen=True)
class Checkpoint:
    """The state between two steps of a turn."""

    id: str
    graph: str
    """The subgraph it belongs to; empty for the topology itself."""
    before: list[str]
    """The nodes that ran next."""
    time: datetime
    state: dict[str, Any]


@dataclass(frozen=True)
class Ranked:
    """One candidate's way through recall. Ranks count from 1."""

    hit: Hit
    arms: dict[str, int]
    fused: int | None
    """None for a neighbour of what the arms found."""
    final: int | None
    """None if it was judged irrelevant."""
    signals: dict[str, float]
    in_prompt: bool


@dataclass(frozen=True)
class Enclosure:
    """Something that was attached to a message, or forwarded with it."""

    id: str
    name: str
    image: str | None
    """The name under which it is kept, if it is an image."""


class Inspection(Feature):
    def __init__(self, memory: Memory, runner: Runner, checkpoints: LazyCheckpoints) -> None:
        self._memory, self._record, self._runner = memory, memory.record, runner
        self._checkpoints = checkpoints

    def stamp(self) -> Stamp:
        with self._record.read() as db:
            newest = db.execute(LAST_ID).scalar_one()
            waiting = tuple(row.id for row in submissions.waiting(db))
            return Stamp(newest, withdrawal.revision(db), withdrawal.erasures_so_far(db), waiting)

    def topology(self) -> Drawing:
        """The compiled turn graph, with its subgraphs."""
        return drawing_of(self._runner.graph())

    def warm_up(self) -> None:
        """Load now what the first turn would otherwise wait for."""
        self._runner.graph()

    def items(self, ids: Iterable[str | int]) -> list[Hit]:
        """Those of the items that have not been erased."""
        with self._record.read() as db:
            return as_hits(db, [parse_id(str(each)) for each in ids], self._memory.zone)

    def mishaps(self, reply: Message) -> dict[str, journal.State]:
        """Its calls that were refused, failed or are in doubt, by the ids of their results."""
        if not (reply.calls and reply.run_id):
            return {}
        with self._record.read() as db:
            return journal.mishaps(db, reply.run_id)

    def enclosures(self, ids: Sequence[str]) -> list[Enclosure]:
        """One for each file, though a long one is stored as many passages."""
        if not ids:
            return []
        with self._record.read() as db:
            found = load_items(db, [parse_id(each) for each in ids])
        files: dict[tuple[str, str | None], str] = {}
        for item in found.values():
            if item.text is not None:
                detail = DocumentDetail.of(item.detail)
                name = detail.file or item.text[:_NOTE_CHARS]
                files.setdefault((name, detail.kept), str(item.id))
        return [Enclosure(key, *file) for file, key in files.items()]

    def state_after(self, message_id: str) -> dict[str, Any]:
        """The closing checkpoint of the turn that ended with this message, if it has one."""
        return self._checkpoints.load().state_after(parse_id(message_id))

    def checkpoints(self, message_id: str) -> list[Checkpoint]:
        """The steps of the turn that this message began, oldest first, if it is recent."""
        from ..checkpoints.store import steps_of

        found = []
        for each in list(self._checkpoints.load().saver.list(steps_of(parse_id(message_id)))):
            values = each.checkpoint["channel_values"]
            namespace = each.config.get("configurable", {})["checkpoint_ns"]
            if each.metadata.get("source") != "input":
                found.append(
                    Checkpoint(
                        each.checkpoint["id"],
                        "/".join(part.partition(":")[0] for part in namespace.split("|")),
                        _next_nodes(values),
                        datetime.fromisoformat(each.checkpoint["ts"]),
                        {key: value for key, value in values.items() if ":" not in key},
                    )
                )
        return sorted(found, key=lambda each: each.time)

    def recall(self, query: str) -> list[Ranked]:
        """Recall as a turn does it, stage by stage."""
        memory, search = self._memory, self._memory.search
        memory.upkeep.wait()
        planned = search.plan(query, datetime.now(UTC), Scope())
        rankings = search.search_arms(planned)
        fused = search.fuse(planned, rankings)
        ranked = search.ranker.rank(planned, rankings, fused, None)
        kept = search.fit(planned, ranked, memory.settings.recall.budget_tokens, None)
        return self._stages(rankings, fused, ranked, {int(hit.id) for hit in kept})

    def recall_of_turn(self, message_id: str) -> list[Ranked]:
        """The stages of the recall that a turn really made, while its steps are kept."""
        states = [each.state for each in self.checkpoints(message_id) if "candidates" in each.state]
        if not states:
            return []
        state = states[-1]
        ranked = [Candidate(**each) for each in state["candidates"]]
        shown = {excerpt[0] for excerpt in state.get("recalled", ())}
        return self._stages(state["rankings"], state["fused"], ranked, shown)

    def after_erase(self) -> None:
        self._memory.traces.drop_texts()
        shutil.rmtree(self._memory.home.uploads, ignore_errors=True)

    def _stages(
        self, rankings: Rankings, fused: list[int], ranked: list[Candidate], shown: set[int]
    ) -> list[Ranked]:
        arms, signals = ranks_by_item(rankings), {each.id: each.signals for each in ranked}
        by_fusion = {key: rank for rank, key in enumerate(fused, 1)}
        final = {key: rank for rank, key in enumerate(signals, 1)}
        return [
            Ranked(
                hit,
                arms.get(key := int(hit.id), {}),
                by_fusion.get(key),
                final.get(key),
                signals.get(key, {}),
                key in shown,
            )
            for hit in self.items(final | by_fusion)
        ]


def _next_nodes(channels: dict[str, Any]) -> list[str]:
    """LangGraph starts a node by writing to a channel that is named after it."""
    started = [key.removeprefix("branch:to:") for key in channels if key.startswith("branch:to:")]
    joined = [key.rpartition(":")[2] for key in channels if key[:5] == "join:" and channels[key]]
    return started + joined
