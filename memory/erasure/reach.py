"""Finds what an erasure reaches: the items that go whole, and the words that go from others."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise

from sqlalchemy import Connection, select

from ...record.database import select_in
from ...record.items import SELECT_ITEMS, Item, derived_from, linked_to, load_items, reachable
from ...record.schema import facts, items, revisions, sources
from ...record.withdrawal import with_derived
from ..personalities import personality_versions
from .blanking import can_blank, pieces, remainder
from .quotes import Secret, all_text, everything, first_hand
from .statements import (
    StatedFact,
    joined,
    key_phrases,
    paragraphs_about,
    says_something,
    sentences_holding,
    stating,
    telling_words,
)
from .words import Matcher, Span, merged, overlaps

_PINNED = (
    select(sources)
    .join(items, items.c.id == sources.c.item_id)
    .where(items.c.kind == "pin", items.c.text.is_not(None))
)


@dataclass(frozen=True)
class Seeds:
    """Where an erasure starts."""

    named: Collection[int] = ()
    needle: str | None = None
    asking: int | None = None
    """The message that asks for the erasure, which may well repeat the text."""
    stated: Mapping[int, list[Span]] = field(default_factory=dict)
    """Words that are already known to go, as in a clone's copy of a message."""
    phrases: Collection[str] = ()
    """Phrases that are to go wherever they stand."""
    lines: Collection[str] = ()
    """Lines that are to leave the personalities."""
    mentions: Mapping[int, Collection[str]] = field(default_factory=dict)
    """The items that mention an entity that is to go, each with that entity's names."""


class Reach:
    """All that an erasure takes, from its seeds outward.

    A message that is named goes whole. Of a fact or a text, only the words that state it go.
    """

    def __init__(self, db: Connection, seeds: Seeds) -> None:
        self.whole: dict[int, list[int]] = {}
        """The items that go, each with those of them that it only goes along with."""
        self.cuts: dict[int, list[Span]] = {}
        """The words that go from the items that stay."""
        self.stated: dict[int, list[Span]] = {}
        """Where it was first said, as against repeated."""
        self._db, self._seeds = db, seeds
        self._secrets: list[Secret] = []
        self._items = load_items(db, {*seeds.named, *seeds.stated, *seeds.mentions})
        self._spared: set[int] = set()
        self._replies: dict[int, int] = {}
        in_passing = self._passing_mentions()
        named = [self._items[key] for key in {*seeds.named, *seeds.mentions} - in_passing.keys()]
        named = [item for item in named if item.text is not None]
        self._facts = self._with_repeats([item for item in named if item.kind == "fact"])
        others = {item.id for item in named if item.kind not in ("fact", "personality")}
        self._named = _with_twins(db, _with_observed(db, others))
        self._cut_statements()
        self._cut_pinned([item.id for item in named if item.kind == "pin"])
        said = [words for key, spans in self.stated.items() for words in self._words(key, spans)]
        told = [fact.text or "" for fact in self._facts]
        self.repeats = Matcher([*seeds.phrases, *key_phrases([*told, *said] if told else [])])
        self._needle = Matcher([seeds.needle or ""])
        self.matcher = Matcher([*self.repeats.phrases, *self._needle.phrases])
        self._matched: list[Item] = []
        for key, spans in seeds.stated.items():
            self._cut(self._items[key], spans, is_source=True)
        for key, names in in_passing.items():
            self._cut_sentences(self._items[key], names)
        self._erase(self.named)
        self._find_matches()
        self._find_quotations()
        self.lines = self._find_lines()
        self._items |= load_items(db, self.whole.keys() - self._items.keys())

    @property
    def named(self) -> set[int]:
        """What the owner named, with what is the same thing under another id."""
        return {*self._named, *(fact.id for fact in self._facts)}

    @property
    def roots(self) -> set[int]:
        """What the owner named or matched, and the texts that state it."""
        return {*self.named, *self.stated, *(each.id for each in self._matched)}

    def is_in(self, text: str) -> bool:
        """Whether a text from outside the record, such as a file's, gives any of it away."""
        quotes = (secret.is_in(text, in_view=False) for secret in self._secrets)
        return self.matcher.is_in(text) or any(quotes)

    def evidence(self, item_id: int, text: str) -> tuple[str, int]:
        """All that an item holds, and the place in it that matched."""
        whole = all_text(self._items[item_id]) if item_id in self._items else text
        return whole, min(self.matcher.spans(whole), default=(0, 0))[0]

    def _passing_mentions(self) -> dict[int, Matcher]:
        """The texts that tell of more than the entity, each with the names to look for.

        Without facts or plans drawn from someone's words, nothing shows where its subject ends.
        """
        found, matcher_of = {}, cache(Matcher)
        for key in self._seeds.mentions.keys() - set(self._seeds.named):
            item, names = self._items[key], matcher_of(frozenset(self._seeds.mentions[key]))
            if item.kind == "fact" or not can_blank(item) or names.is_in(_about(item)):
                continue
            if names.is_in(item.text or "") and (
                item.role == "assistant"
                or _statements_in(self._db, key)
                or _plans_in(self._db, key)
            ):
                found[key] = names
        return found

    def _with_repeats(self, named: list[Item]) -> list[Item]:
        """The facts, with those merged into them or that say the same from the same text."""
        merges = select(revisions.c.fact_id).where(
            revisions.c.action == "merge", ~revisions.c.undone
        )
        ids = reachable(self._db, [each.id for each in named], merges, revisions.c.other_id)
        for fact in named:
            terms = StatedFact(fact.text or "").terms
            for source_id in self._sources_of(fact):
                siblings = _statements_in(self._db, source_id).items()
                ids.update(key for key, each in siblings if terms and terms <= each.terms)
        return [fact for fact in load_items(self._db, ids).values() if fact.text is not None]

    def _cut_statements(self) -> None:
        """Cut the words that state each fact, or it would not be forgotten."""
        going = {fact.id: fact for fact in self._facts}
        for fact in self._facts:
            for source in load_items(self._db, self._sources_of(fact)).values():
                if source.text is None:
                    continue
                known = _statements_in(self._db, source.id)
                staying = {key: each for key, each in known.items() if key not in going}
                self._spared.update(staying)
                own = known.get(fact.id) or StatedFact(fact.text or "")
                spans = stating(source.text, own, staying.values())
                for twin in load_items(self._db, _with_twins(self._db, {source.id})).values():
                    if twin.text == source.text:
                        self._cut(twin, spans, is_source=True)

    def _cut_pinned(self, pin_ids: list[int]) -> None:
        """Cut each pin's sentence from the message that it is a copy of."""
        for link in select_in(self._db, _PINNED, sources.c.item_id, pin_ids):
            said = load_items(self._db, [link.source_id])[link.source_id]
            self._cut(said, [(link.start, link.stop)], is_source=True)

    def _find_matches(self) -> None:
        found = everything(self._db) if self.matcher else ()
        for item in [each for each in found if self.matcher.is_in(all_text(each))]:
            if item.kind == "personality":
                continue
            text = item.text or ""
            if self._needle.is_in(all_text(item)):
                self._match(item)
            if self.repeats.is_in(all_text(item)):
                self._cut(item, self.repeats.spans(text))
                if item.kind == "fact":
                    self._spared.add(item.id)
        self._erase_emptied()

    def _match(self, item: Item) -> None:
        self._matched.append(item)
        if item.kind == "fact":
            self._erase([item.id])
        elif item.kind in ("message", "document") and self._needle.is_in(_about(item)):
            self._named.add(item.id)  # By its speaker's or its file's name.
            self._erase([item.id])
        else:
            self._cut_sentences(item, self._needle)

    def _cut_sentences(self, item: Item, words: Matcher) -> None:
        """Cut the sentences that hold the words, but for what other facts and plans rest on."""
        text, known = item.text or "", _statements_in(self._db, item.id)
        resting = known | _plans_in(self._db, item.id)
        going = {*self.named, *(key for key, each in resting.items() if words.is_in(each.fact))}
        staying = {key: each for key, each in resting.items() if key not in going}
        self._spared.update(staying)
        spans = sentences_holding(text, words.spans(text), staying.values())
        for key in known.keys() & going:
            spans += stating(text, known[key], staying.values())
        self._cut(item, spans, is_source=can_blank(item))

    def _find_quotations(self) -> None:
        """Erase what quotes a named text, and cut the words that others repeat."""
        db, going = self._db, load_items(self._db, self.whole)
        attached = [
            item
            for key, item in going.items()
            if item.kind in ("enclosure", "document") and self.whole[key] and item.text
        ]
        named = [going[key] for key in self._named if going[key].text]
        stated = [
            replace(
                self._items[key], text=" | ".join(self._words(key, self.cuts.get(key) or spans))
            )
            for key, spans in self.stated.items()
        ]
        unsourced = [each for each in (*self._facts, *self._matched) if each.id not in self.stated]
        unsourced = [each for each in unsourced if each.id not in self._named]
        whole_texts, words = [*first_hand(named), *attached], first_hand([*stated, *unsourced])
        if whole_texts:
            self._erase(item.id for item in self._secret(whole_texts).quoted_by(db))
        if words:
            # Each of these rests on words of its own, whatever names it shares with the rest.
            told = select(items.c.id).join(facts, facts.c.item_id == items.c.id)
            given = linked_to(db, self._seeds.stated, derived=True)
            self._spared.update(
                set(db.scalars(told.where(items.c.origin != "agent"))) - {*given, *self.whole}
            )
            secret = self._secret(words)
            for item in secret.quoted_by(db):
                self._cut(item, secret.spans_in(item))
                if item.kind == "fact" or secret.is_in(_about(item), in_view=False):
                    self._erase([item.id])
        for key in self.cuts.keys() & _replies_to(db, set(self.stated)).values():
            self._cut(self._items[key], paragraphs_about(self._text(key), self.cuts[key]))
        self._erase_emptied()

    def _secret(self, roots: list[Item]) -> Secret:
        left = {key: remainder(self._text(key), spans) for key, spans in self.cuts.items()}
        secret = Secret(self._db, roots, self.whole, left, self._spared, self._seeds.asking)
        self._secrets.append(secret)
        return secret

    def _cut(self, item: Item, spans: list[Span], *, is_source: bool = False) -> None:
        self._items[item.id] = item
        self.cuts[item.id] = joined(item.text or "", [*self.cuts.get(item.id, ()), *spans])
        if is_source:
            self.stated[item.id] = merged([*self.stated.get(item.id, ()), *spans])

    def _erase_emptied(self) -> None:
        """Erase whole each item that cannot lose just its cuts, or has nothing else to say."""
        own = {term for fact in self._facts for term in telling_words(fact.text or "")}
        resting = linked_to(self._db, self.cuts, derived=True)
        staying = self._spared - self.whole.keys()
        needed = {key for fact, keys in resting.items() if fact in staying for key in keys}
        emptied = []
        for key, spans in list(self.cuts.items()):
            item = self._items[key]
            left = remainder(item.text or "", spans)
            if not spans and key in needed and not self.matcher.is_in(all_text(item)):
                del self.cuts[key]  # All its words state other facts too.
                continue
            is_clean = (
                spans and can_blank(item) and not self.matcher.is_in(f"{left} | {_about(item)}")
            )
            if item.kind == "fact":
                says_more = len(telling_words(left) - own) >= 2
            else:
                says_more = key in needed or says_something(left)
            if not (is_clean and says_more):
                emptied.append(key)
        for link in select_in(self._db, _PINNED, sources.c.source_id, self.cuts):
            if overlaps((link.start, link.stop), self.cuts[link.source_id]):
                emptied.append(link.item_id)
        self._erase(emptied)

    def _erase(self, ids: Iterable[int]) -> None:
        """Let these go whole, with the replies to them and all that was made from either."""
        self.whole.update((key, []) for key in ids)
        replies = _replies_to(self._db, {key for key, behind in self.whole.items() if not behind})
        self._replies |= replies
        for asked, reply in replies.items():
            self.whole.setdefault(reply, [asked])
        going = with_derived(self._db, self.whole)
        for key, behind in linked_to(self._db, going, derived=True).items():
            if self.whole.get(key) != []:
                self.whole[key] = sorted({*self.whole.get(key, ()), *behind})
        # One that has the words itself goes even if what it was made from is kept.
        for key in self.cuts.keys() & self.whole.keys():
            self.whole[key] = []
            del self.cuts[key]

    def _find_lines(self) -> set[str]:
        versions = _versions(self._db)
        lines = {
            line for each in versions for line in _lines_holding(self.matcher, each.text or "")
        }
        roots = self.roots
        turns = self._replies | _replies_to(self._db, roots)
        for line, version in _first_appearances(versions):
            in_view = any(asked < version.id < answered for asked, answered in turns.items())
            by_agent = version.origin == "agent" and version.id > min(roots, default=version.id)
            quotes = by_agent and any(each.is_in(line, in_view=in_view) for each in self._secrets)
            if quotes or version.id in self._seeds.named or line in self._seeds.lines:
                lines.add(line)
        return lines

    def _sources_of(self, item: Item) -> list[int]:
        return derived_from(self._db, [item.id]).get(item.id, [])

    def _text(self, key: int) -> str:
        return self._items[key].text or ""

    def _words(self, key: int, spans: list[Span]) -> list[str]:
        return pieces(self._text(key), spans)[1::2]


def _about(item: Item) -> str:
    """What an item holds besides its text, such as a file's name."""
    return all_text(replace(item, text=""))


def _statements_in(db: Connection, source_id: int) -> dict[int, StatedFact]:
    """The facts that were drawn from an item, by their ids."""
    drawn = (
        select(items.c.id, items.c.text, sources.c.start, sources.c.stop)
        .join_from(sources, items, items.c.id == sources.c.item_id)
        .join(facts, facts.c.item_id == items.c.id)
        .where(sources.c.source_id == source_id, sources.c.derived)
    )
    return {
        key: StatedFact(text, None if start is None else (start, stop))
        for key, text, start, stop in db.execute(drawn)
    }


def _plans_in(db: Connection, source_id: int) -> dict[int, StatedFact]:
    """The schedules and commitments that were made of an item, by their ids."""
    made = load_items(db, linked_to(db, [source_id], derived=True)).values()
    kinds = ("schedule", "commitment")
    return {each.id: StatedFact(each.text) for each in made if each.kind in kinds and each.text}


def _with_observed(db: Connection, ids: set[int]) -> set[int]:
    """Add the messages that log entries sum up, or the entries would be written again."""
    summed_up = select(sources.c.source_id).join(items, items.c.id == sources.c.item_id)
    summed_up = summed_up.where(sources.c.derived, items.c.kind == "observation")
    return reachable(db, ids, summed_up, sources.c.item_id)


def _with_twins(db: Connection, ids: set[int]) -> set[int]:
    """Add the other copies of a file that was imported under two names."""
    twin = items.alias("twin")
    twins = select(twin.c.id).join(items, items.c.fingerprint == twin.c.fingerprint)
    return ids.union(row.id for row in select_in(db, twins, items.c.id, ids))


def _replies_to(db: Connection, ids: set[int]) -> dict[int, int]:
    asked = items.alias("asked")
    replies = (
        select(items.c.parent_id, items.c.id)
        .join_from(items, asked, asked.c.id == items.c.parent_id)
        .where(items.c.role == "assistant", asked.c.role != "assistant")
    )
    return {row.parent_id: row.id for row in select_in(db, replies, items.c.parent_id, ids)}


def _versions(db: Connection) -> list[Item]:
    return [
        Item(*row)
        for row in db.execute(SELECT_ITEMS.join(personality_versions).order_by(items.c.id))
    ]


def _first_appearances(versions: list[Item]) -> Iterator[tuple[str, Item]]:
    """Each line that a personality has ever held, with the version that brought it in."""
    seen: set[str] = set()
    for version in versions:
        for line in (version.text or "").splitlines():
            if line.strip(" -") and line not in seen:
                seen.add(line)
                yield line, version


def _lines_holding(matcher: Matcher, source: str) -> set[str]:
    lines = source.splitlines() if matcher.is_in(source) else []
    found = set(filter(matcher.is_in, lines))
    for pair in pairwise(lines):  # An editor may have wrapped it.
        if found.isdisjoint(pair) and matcher.is_in(" ".join(pair)):
            found.update(pair)
    return found
