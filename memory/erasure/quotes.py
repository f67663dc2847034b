"""Tells which of the agent's texts give an erased text away.

A phrase, name or number that nobody else used is enough. An ordinary word that nobody else
happened to use counts only in a text that was written with the erased one in view, and a stop
word does not count by itself.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import regex
from sqlalchemy import Connection, select
from stop_words import get_stop_words

from ...record.database import in_batches
from ...record.details import Citation, MessageDetail
from ...record.items import SELECT_ITEMS, Item, is_own_statement, linked_to, load_items
from ...record.runs.indirect import real_call
from ...record.schema import items, threads
from ...record.turns import split_waiting_notice
from ..index.terms import is_unspaced, likely_languages, subject_terms, terms_of
from .statements import CALENDAR, DATE, says_something, telling_words
from .words import PlacedWord, Span, joined_numbers, terms_and_numbers, words_of

_PHRASE_TERMS = 6
_SHORT_REPLY_TERMS = 10
# A word with a digit in it, or with a capital that does not just start a sentence.
_NAME_OR_NUMBER = regex.compile(r"\w*\d\w*|(?<=[\w,;:] )\p{Lu}\w+|\w+\p{Lu}\w*")
_YEAR_DAY_OR_HOUR = regex.compile(r"(19|20)\d\d|\d\d?(st|nd|rd|th|[ap]m)")
_CALENDAR_TERMS = frozenset(terms_of(" ".join(CALENDAR)))
_BREAK = regex.compile(r"[.!?]\s|[\n。！？]")
# Of every other kind, a feature's own too, all of the detail is searched for words.
_WORDS_IN_TEXT = (
    "message", "observation", "fact", "entity", "document", "episode", "slice", "personality"
)  # fmt: skip


class Secret:
    """What is being erased, in the terms by which a quotation of it is known.

    `roots` hold the words that go. `left` has what remains of the items that only lose words,
    and `spared` are texts that stay though they come from the same sources.
    """

    def __init__(
        self,
        db: Connection,
        roots: Sequence[Item],
        erased: Collection[int],
        left: Mapping[int, str],
        spared: Collection[int],
        asking: int | None,
    ) -> None:
        only_summaries = all(item.kind in ("episode", "slice") for item in roots)
        texts = [item.text or "" for item in roots]
        self._since, self._asking = min(item.id for item in roots), asking
        self._phrases = {phrase for text in texts for phrase in _phrases(terms_and_numbers(text))}
        self._subjects = {item.id: telling_words(item.text or "") for item in roots}
        self._subject = set[str]().union(*self._subjects.values())
        self._rare = {term for term in self._subject if len(term) > (2 if term.isascii() else 1)}
        self._suspects: list[Item] = []
        innocent: list[str] = []
        for item in everything(db):
            if item.id in erased or item.kind == "personality":
                continue
            # Episodes on one subject share their wording, and none is a copy of another.
            if item.kind in ("episode", "slice") and only_summaries:
                continue
            is_independent = _is_first_hand(item) or item.id < self._since or item.id in spared
            if item.replaced or item.id == asking or not is_independent:
                self._suspects.append(item)
            else:
                innocent.append(left.get(item.id, item.text or ""))
                if item.role == "other":  # Facts call people by the names that they write under.
                    innocent.append(item.speaker or "")
        for batch in in_batches(innocent):
            terms = terms_and_numbers("\n|".join(batch))
            self._rare.difference_update(terms)
            self._phrases.difference_update(_phrases(terms))
        self._drop_words_used_before()
        self._telltale = _names_and_numbers(texts) & self._rare
        # A long reply has many words that the owner never used, and the model uses them again.
        plain = set[str]().union(
            *(
                self._subjects[item.id]
                for item in roots
                if item.role != "assistant" or len(self._subjects[item.id]) <= _SHORT_REPLY_TERMS
            )
        )
        self._stop_terms = _stop_terms(texts) - self._telltale
        self._uncommon = self._telltale | ((plain & self._rare) - self._stop_terms)
        self._threads = _with_forks(db, {item.thread_id for item in roots})
        self._recalled = linked_to(db, {*erased, *self._subjects}, derived=False)
        # The words that each text has lost for good: they tell in a reply to it or a summary.
        self._lost = {
            key: terms.difference(terms_and_numbers(left[key]))
            for key, terms in self._subjects.items()
            if key in left
        }
        self._made_from = linked_to(db, self._lost, derived=True)

    def quoted_by(self, db: Connection) -> list[Item]:
        return [item for item in self._suspects if self._is_quoted_by(db, item)]

    def is_in(self, text: str, *, in_view: bool) -> bool:
        return self._is_among(terms_and_numbers(text), in_view=in_view)

    def spans_in(self, item: Item) -> list[Span]:
        """Where an item that quotes it does so."""
        text, telling = item.text or "", self._rare | self._lost_by_sources_of(item)
        runs = _runs_of(self._subject, text)
        runs = [run for run in runs if run[1:] or not run[0].terms <= self._stop_terms] or runs
        sure = [
            run
            for run in runs
            if any(word.terms & telling for word in run)
            or self.is_in(text[run[0].start : run[-1].stop], in_view=True)
        ]
        return [(run[0].start, run[-1].stop) for run in sure or runs]

    def _drop_words_used_before(self) -> None:
        """A reply cannot have taken a word from a text that was written after it."""
        first: dict[str, int] = {}
        for key in sorted(self._subjects):
            for term in self._subjects[key] & self._rare:
                first.setdefault(term, key)
        last = max(first.values(), default=0)
        for item in self._suspects:
            if item.id < last and item.role == "assistant" and not item.replaced:
                used = first.keys() & terms_and_numbers(item.text or "")
                self._rare -= {term for term in used if item.id < first[term]}

    def _is_among(self, terms: list[str], *, in_view: bool) -> bool:
        words = self._uncommon if in_view else self._telltale
        return not (words.isdisjoint(terms) and self._phrases.isdisjoint(_phrases(terms)))

    def _lost_by_sources_of(self, item: Item) -> set[str]:
        behind = self._made_from.get(item.id, [])
        if item.role == "assistant" and item.parent_id in self._lost:
            behind = [*behind, item.parent_id]
        return {term for key in behind for term in self._lost[key] if len(term) > 1}

    def _is_quoted_by(self, db: Connection, item: Item) -> bool:
        if item.role == "assistant":  # The notice that a call waits is ours, and quotes nobody.
            item = replace(item, text=split_waiting_notice(item.text or "")[0])
        terms, recalled = terms_and_numbers(all_text(item)), self._recalled.get(item.id, ())
        lost = self._lost_by_sources_of(item).intersection(terms)
        # A summary is written again, so any doubt is enough.
        enough = 1 if item.kind in ("observation", "slice") else 2
        if len(lost) >= enough or lost & self._uncommon:
            return True
        if item.id == self._asking:
            return self._is_among(terms, in_view=True)
        nearby = item.thread_id in self._threads
        if _is_handed_in(item) and not item.replaced:  # People use the same names unprompted.
            is_code = not all(term.isalpha() for term in self._telltale.intersection(terms))
            return is_code or not self._phrases.isdisjoint(_phrases(terms))
        # What a retry or a new version of a file replaced is a draft of the same text.
        if self._is_among(terms, in_view=bool(recalled) or (item.replaced and nearby)):
            return True
        for subject in (self._subjects[key] for key in recalled if key in self._subjects):
            shared = subject.intersection(terms)
            numbers = (t for t in shared if t.isdigit() and not _YEAR_DAY_OR_HOUR.fullmatch(t))
            if _has_most_of(subject, terms) or any(len(each) > 2 for each in numbers):
                return True
        if item.kind == "fact" and item.origin != "agent":
            # It rests on words of its own, which a model spells out as others do: "Wed" in full.
            if not nearby or self._rare.isdisjoint(terms):
                return False
            return any(_has_most_of(subject, terms) for subject in self._subjects.values())
        # Stop words tell only if they are most of it, as in a code that is spelt out.
        if nearby and len(self._rare.intersection(terms)) > max(1, len(self._subject) / 2):
            return True
        if not (nearby and (rare := self._uncommon.intersection(terms))):
            return False
        # Character pairs overlap, so it takes more of them to make two words.
        if sum(0.7 if is_unspaced(term) else 1 for term in rare) >= 2:
            return True
        asked = load_items(db, [item.parent_id] if item.parent_id else []).values()
        return any(self._subject.intersection(subject_terms(each.text or "")) for each in asked)


def first_hand(among: Collection[Item]) -> list[Item]:
    """The items in others' words. The agent's own count only if that is all there is."""
    return [item for item in among if _is_first_hand(item) or _is_handed_in(item)] or [*among]


def everything(db: Connection) -> Iterator[Item]:
    held = SELECT_ITEMS.where(items.c.text.is_not(None))
    return (Item(*row) for rows in db.execute(held).partitions(2_000) for row in rows)


def all_text(item: Item) -> str:
    """The item's text, with its tool calls' arguments and reasoning, and its file's name."""
    if not item.detail and item.role in ("user", "assistant") and item.kind == "message":
        return item.text or ""  # Most of the record, and an erasure reads all of it.
    cited, made = Citation.of(item.detail), MessageDetail.of(item.detail)
    speaker = item.speaker if item.role == "other" else None
    named = [speaker, cited.file, cited.link]
    named += (PurePath(each).name for each in made.files)
    more = [*filter(None, named), *_written_in(made.rounds)]
    if item.kind not in _WORDS_IN_TEXT:
        more += _values_in(item.detail)
        with suppress(ValueError, RecursionError):  # JSON hides words behind its escapes.
            more += _values_in(json.loads(item.text or ""))
    return "\n".join([item.text or "", *more])


def _values_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _values_in(list(value.values()))
    elif isinstance(value, list):
        for each in value:
            yield from _values_in(each)


def _written_in(rounds: Iterable[dict[str, Any]]) -> Iterator[str]:
    for each in rounds:
        yield from (each[key] for key in ("reasoning", "reasoning_content") if key in each)
        for call in each.get("tool_calls", ()):
            yield from map(str, json.loads(real_call(call["function"])[1]).values())


def _is_first_hand(item: Item) -> bool:
    if item.kind == "message":
        return item.role != "assistant"
    return item.kind == "document" or is_own_statement(item)


def _is_handed_in(item: Item) -> bool:
    return item.kind in ("enclosure", "episode", "note", "schedule") and item.origin != "agent"


def _runs_of(subject: set[str], text: str) -> list[list[PlacedWord]]:
    """The words that have these terms, grouped where only small words stand between them."""
    runs: list[list[PlacedWord]] = []
    for word in (each for each in words_of(text) if each.terms & subject):
        gap = text[runs[-1][-1].stop : word.start] if runs else "\n"
        if _BREAK.search(gap) or says_something(gap):
            runs.append([])
        runs[-1].append(word)
    return runs


def _has_most_of(subject: set[str], terms: list[str]) -> bool:
    return len(subject.intersection(terms)) * 2 > len(subject)


def _names_and_numbers(texts: Sequence[str]) -> set[str]:
    """Their terms, without those of dates and hours, which any text may have."""
    texts = [DATE.sub(" ", text) for text in texts]
    named = (word for text in texts for word in _NAME_OR_NUMBER.findall(text))
    numbers = (number for text in texts for number in joined_numbers(text))
    terms = {*terms_of(" | ".join(named)), *numbers} - _CALENDAR_TERMS
    return {term for term in terms if not _YEAR_DAY_OR_HOUR.fullmatch(term)}


def _stop_terms(texts: Iterable[str]) -> set[str]:
    """The stop words of the texts' languages. In a young home, nobody else has used them yet."""
    words = (regex.findall(r"\w+", text.casefold()) for text in texts)
    languages = {each for found in map(likely_languages, words) for each in found}
    return {term for each in languages for term in terms_of(" ".join(get_stop_words(each)))}


def _phrases(terms: list[str]) -> Iterator[int]:
    return map(hash, zip(*[terms[at:] for at in range(_PHRASE_TERMS)], strict=False))


def _with_forks(db: Connection, thread_ids: Iterable[int | None]) -> set[int | None]:
    found = set(thread_ids)
    for thread_id, parent_id in db.execute(
        select(threads.c.id, threads.c.forked_from_id).order_by(threads.c.id)
    ):
        if parent_id and parent_id in found:
            found.add(thread_id)
    return found
