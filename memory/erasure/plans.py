"""What `forget` would erase, worked out before anything is touched."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from typing import Self

from sqlalchemy import Connection, select

from ...config.errors import InputError
from ...record.database import Record, select_in
from ...record.details import MessageDetail
from ...record.items import is_entity_id, load_item, load_items, parse_id
from ...record.listing import CHANGED, Listing, Row, excerpt, excerpts, noun_of
from ...record.runs import journal
from ...record.schema import items, threads
from ...record.storing import LAST_ID
from ...record.threads import MAIN, Threads
from ...record.withdrawal import revision
from ..documents.library import passages_of
from ..documents.tables import documents, passages
from ..entities import labels, links
from ..entities.entities import Entities
from ..importers.storing import titles_lost
from ..personalities import personality_versions
from ..search.hits import Hit, as_hits
from . import blanking
from .reach import Reach, Seeds
from .words import Span

_SHORTEST_NEEDLE = 2
_NAMED_FILES = 10
_ASKING_NOTE = "My own notes and answers in the turn that asks for this lose the words too."


@dataclass(frozen=True)
class CaptureChoice:
    """What a companion captured in a period, in an application, or both."""

    since: datetime | None = None
    until: datetime | None = None
    app: str | None = None


@dataclass(frozen=True)
class Target:
    """What the owner wants forgotten. Any of these may be given together."""

    ids: Sequence[str] = ()
    matching: str | None = None
    entity: str | None = None
    thread: str | None = None
    document: str | None = None
    keep: Sequence[str] = ()
    """The keys of the rows that are to stay."""
    asking: int | None = None
    """The run in which the model asks for it."""
    captures: CaptureChoice | None = None

    @property
    def entities(self) -> list[str]:
        return [*filter(is_entity_id, self.ids), *filter(None, [self.entity])]


@dataclass(frozen=True)
class Blank:
    """An item that stays, and loses some words."""

    item: Hit
    spans: list[Span]
    seal: str = field(repr=False)
    """A keyed hash of the text that the spans count in."""

    @property
    def words(self) -> list[str]:
        return blanking.pieces(self.item.text, self.spans)[1::2]

    @property
    def text(self) -> str:
        """What it will read."""
        return blanking.blanked(self.item.text, self.spans)


@dataclass(frozen=True)
class Preview:
    """All that an erasure would do. `print` shows it, and `without` spares some of it."""

    items: list[Hit]
    """What goes whole: what was named, and what was made of it or quotes it."""
    blanks: list[Blank]
    personality_lines: list[str]
    personality_names: list[str]
    """The personalities that are renamed, since their names give it away."""
    thread_names: dict[int, str]
    """The threads that are renamed, by their ids."""
    reach: Reach = field(repr=False)
    hashes: dict[str, str] = field(repr=False)
    """A keyed hash of each of those lines and names, by which they are found again."""
    stamp: tuple[int, int] = field(repr=False)
    """The state of the record that it was worked out from."""
    thread: tuple[int, str] | None = field(default=None, repr=False)
    """The id and name of the thread that is deleted."""
    target: Target = field(default_factory=Target, repr=False)
    unlisted: set[str] = field(default_factory=set, repr=False)
    """The ids of the asking turn's calls and answers, of which asking makes more."""
    spared: set[int] = field(default_factory=set, repr=False)
    clones: "dict[str, Preview]" = field(default_factory=dict)
    """What goes in each agent that was cloned from this one."""
    copies: dict[str, str] = field(default_factory=dict)
    """What will be erased outside the record: a key that holds no text, and a line to show."""
    notes: list[str] = field(default_factory=list)
    """What the owner must know, such as a copy that is out of reach."""

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(hit.kind for hit in self.items))

    @property
    def listing(self) -> Listing:
        notes = [*self.notes, _ASKING_NOTE] if self.unlisted else self.notes
        return Listing(list(self._rows()), notes)

    @property
    def discreet_notes(self) -> list[str]:
        """The notes that may be stored afterwards, since they hold none of what is erased."""
        return [note for note in self.notes if not self.reach.matcher.is_in(note)]

    def note_files(self, note: str, texts: Mapping[str, str], *, always: bool = True) -> None:
        """Tell of files that are out of reach, and name those that hold what is erased."""
        holding = [name for name, text in texts.items() if self.reach.is_in(f"{name}\n{text}")]
        more = f" and {len(holding) - _NAMED_FILES:,} more" if len(holding) > _NAMED_FILES else ""
        if holding:
            self.notes.append(f"{note} The text is in {', '.join(holding[:_NAMED_FILES])}{more}.")
        elif always:
            self.notes.append(note)

    def without(self, *keys: str | int) -> Self:
        """The same, but for the rows with these keys and those that only go along with them."""
        listing = self.listing.without(keys)
        target = replace(self.target, keep=[*self.target.keep, *listing.keep])
        return replace(self._sparing(listing.kept), target=target)

    def __bool__(self) -> bool:
        return next(self._rows(), None) is not None

    def __str__(self) -> str:
        return self.listing.text() if self else self.listing.outcome

    def _sparing(self, kept: Collection[str]) -> Self:
        def in_clone(name: str) -> set[str]:
            return {key.partition("/")[2] for key in kept if key.startswith(f"{name}/")}

        def are_going(kind: str, texts: list[str]) -> list[str]:
            return [text for text in texts if self._key(kind, text) not in kept]

        return replace(
            self,
            items=[hit for hit in self.items if hit.id not in kept],
            blanks=[each for each in self.blanks if each.item.id not in kept],
            personality_lines=are_going("line", self.personality_lines),
            personality_names=are_going("name", self.personality_names),
            thread_names={k: v for k, v in self.thread_names.items() if f"thread{k}" not in kept},
            # A thread's name stays for as long as any of its messages does.
            thread=self.thread if self.thread and self._loses_thread(kept) else None,
            spared=self.spared | {int(key) for key in kept if key.isdigit()},
            clones={name: each._sparing(in_clone(name)) for name, each in self.clones.items()},
            copies={key: line for key, line in self.copies.items() if _copy_key(key) not in kept},
        )

    def _loses_thread(self, kept: Collection[str]) -> bool:
        thread_id, name = self.thread or (0, "")
        said = (hit.id for hit in self.items if hit.kind == "message" and hit.thread == name)
        return not any(key in kept for key in (f"thread{thread_id}", *said))

    def _key(self, kind: str, text: str) -> str:
        return f"{kind}-{self.hashes[text][:8]}"

    def _rows(self) -> Iterator[Row]:
        own = {row.key: row for row in self._own_rows()}
        yield from own.values()
        for name, clone in self.clones.items():
            for row in clone._rows():
                is_copy = row.key in own and own[row.key].pieces == row.pieces
                follows = [row.key] if is_copy else [f"{name}/{key}" for key in row.follows]
                yield replace(
                    row, key=f"{name}/{row.key}", follows=follows, agent=row.agent or name
                )

    def _own_rows(self) -> Iterator[Row]:
        listed = {hit.id for hit in self.items} - self.unlisted
        rows: dict[int, Row] = {}
        for hit in (hit for hit in self.items if hit.id in listed):
            behind = [str(key) for key in self.reach.whole.get(int(hit.id), ())]
            shown = excerpt(*self.reach.evidence(int(hit.id), hit.text))
            follows = [key for key in behind if key in listed]
            rows[int(hit.id)] = Row(hit.id, noun_of(hit.kind), shown, follows=follows)
        for each in (each for each in self.blanks if each.item.id not in self.unlisted):
            hit, seal = each.item, f"{each.seal} {each.spans}"
            shown = excerpts(blanking.pieces(hit.text, each.spans))
            rows[int(hit.id)] = Row(hit.id, noun_of(hit.kind), shown, is_partial=True, seal=seal)
        yield from (rows[key] for key in sorted(rows))
        for line in self.personality_lines:
            yield Row(self._key("line", line), "personality line", excerpt(line))
        for name in self.personality_names:
            yield Row(self._key("name", name), "personality name", excerpt(name))
        names = self.thread_names | dict([self.thread] if self.thread else [])
        yield from (
            Row(f"thread{key}", "thread name", excerpt(name)) for key, name in names.items()
        )
        yield from (Row(_copy_key(key), "copy", excerpt(line)) for key, line in self.copies.items())


class PreviewChanged(InputError):
    """Nothing was erased. `preview` is what would be now."""

    def __init__(self, preview: Preview) -> None:
        super().__init__(CHANGED)
        self.preview = preview


def preview(
    record: Record, known: Threads, entities: Entities, target: Target, zone: tzinfo
) -> Preview:
    if target.matching is not None and len(target.matching.strip()) < _SHORTEST_NEEDLE:
        raise InputError(f"The text to forget must have at least {_SHORTEST_NEEDLE} characters.")
    ways = target.ids, target.matching, target.entity, target.thread, target.document
    if not (any(ways) or target.captures):
        raise InputError("Say what to forget: ids, a text, an entity, a thread or a document.")
    entity_ids = [entities.get(name).id for name in target.entities]
    thread = known.get(target.thread) if target.thread else None
    with record.read() as db:
        named = {load_item(db, parse_id(each)).id for each in target.ids if not is_entity_id(each)}
        mentions: dict[int, set[str]] = {}
        for entity_id in entity_ids:
            names = [label.name for label in labels.of_same_entities(db, [entity_id])]
            for key in links.items_of(db, entity_id):
                mentions.setdefault(key, set()).update(names)
        if target.document:
            named.update(passages_of(db, target.document))
        if thread:
            # Not what a fork inherited: that belongs to the thread it was said in.
            own = (items.c.thread_id == thread.id, items.c.position > 0)
            named.update(db.scalars(select(items.c.id).where(*own)))
        seeds = Seeds(named, target.matching, target.asking, mentions=mentions)
        plan = preview_of(record, db, seeds, zone)
    if thread:
        plan.thread_names.pop(thread.id, None)
    return replace(plan, thread=thread and (thread.id, thread.name), target=target)


def preview_of(record: Record, db: Connection, seeds: Seeds, zone: tzinfo) -> Preview:
    reach = Reach(db, seeds)
    blanks = [
        Blank(
            hit,
            blanking.around_markers(hit.text, reach.cuts[int(hit.id)]),
            seal_of(record, hit.text),
        )
        for hit in as_hits(db, sorted(reach.cuts), zone)
    ]
    versions = select(personality_versions.c.name).where(personality_versions.c.name != "common")
    names = sorted(filter(reach.matcher.is_in, db.scalars(versions.distinct())))
    left = dict.fromkeys(reach.whole, "") | {int(each.item.id): each.text for each in blanks}
    titled = select(threads.c.id, threads.c.name).where(threads.c.name != MAIN)
    titles = {key: name for key, name in db.execute(titled) if reach.matcher.is_in(name)}
    return Preview(
        as_hits(db, sorted(reach.whole), zone),
        blanks,
        sorted(reach.lines),
        names,
        titles | titles_lost(db, left),
        reach,
        {text: seal_of(record, text) for text in (*reach.lines, *names)},
        stamp_of(db),
        notes=[
            f"The file {path}, which you imported, is not changed." for path in _files(db, left)
        ],
        unlisted=_made_in_turn(db, seeds.asking, left) if seeds.asking else set(),
    )


def seal_of(record: Record, text: str) -> str:
    return record.keyed_hash(text).hex()


def stamp_of(db: Connection) -> tuple[int, int]:
    return db.execute(LAST_ID).scalar_one(), revision(db)


def _files(db: Connection, item_ids: Collection[int]) -> list[str]:
    """The files that these passages came from, of those that are still there."""
    paths = select(documents.c.path).join(passages).where(documents.c.path.is_not(None)).distinct()
    rows = select_in(db, paths, passages.c.item_id, item_ids)
    return sorted(filter(os.path.exists, {row.path for row in rows}))


def _made_in_turn(db: Connection, run_id: int, among: Collection[int]) -> set[str]:
    rounds = journal.read(db, run_id)
    made = {each.id for each in rounds}
    made.update(call.outcome.id for call in journal.calls_of(rounds) if call.outcome)
    later = load_items(db, [key for key in among if key > run_id]).values()
    made.update(item.id for item in later if MessageDetail.of(item.detail).run == run_id)
    return {str(key) for key in made if key in among}


def _copy_key(key: str) -> str:
    """Short enough to type, as a shelf's keys end in a whole hash."""
    place, _, name = key.rpartition(":")
    return f"{place}:{name[:12]}" if place else key
