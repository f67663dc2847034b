"""Finds names in text: in new items, which it links to their entities, and in questions."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import regex
from sqlalchemy import ColumnElement, Connection, func, select

from ...record.database import get_property, in_batches, set_property
from ...record.items import SELECT_ITEMS, Item
from ...record.schema import items
from ..index.terms import COMMONEST_WORDS
from . import labels, merging, tables, vocabulary
from .labels import NAME_CHARS, SELECT_LABELS, Label
from .matching import Match, compare
from .names import MOST_WORDS, PERSON, fold, han_key, read_word
from .tables import IDS, log_changes, mentions

_SCANNED_CHARS = 50_000
_NOT_PROSE = regex.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|https?://\S+", regex.DOTALL)
_LETTER = r"[\p{Lu}\p{Ll}\p{M}\d]"
_CAPITALISED = rf"\p{{Ll}}?\p{{Lu}}{_LETTER}*+(?:[-'’]\p{{Lu}}{_LETTER}++){{0,3}}+"
_ABBREVIATED = r"(?:Mrs?|Ms|Dr|Prof|St|\p{Lu})\."
_RUN = regex.compile(
    rf"(?<![\p{{Lu}}\p{{Ll}}\d_/\\])(?:{_ABBREVIATED} ?(?=\p{{Lu}})|{_CAPITALISED} (?=\p{{Lu}}))*"
    rf"{_CAPITALISED}(?!_|['’]t\b)"
)
_PART = regex.compile(rf"{_ABBREVIATED}|{_CAPITALISED}")
_INSIDE_SENTENCE = regex.compile(r"(?<=[\p{L}\p{N},;&] ?[(«\"“@]?|[\p{Han}，、])")
_VERB = regex.compile(r"..(?:ed|ing|ly|[аеия]л[аи]?|ть|[еи]т)$")
_LOWER_CASE = regex.compile(r"\b\p{Ll}{3,20}\b")
HAN_RUN = regex.compile(r"\p{Han}{2,}")
_INTRODUCED = r"(?<=[和跟与叫给找问请]|同事|朋友|老板|告诉|见到)"
_ACTS = r"(?=[说在是的和跟要去来也今昨明告问给]|一起)"

_SCANNED_THROUGH = "entities_scanned_through"
_OWNER_ADOPTED = "entities_owner_adopted"
# With no model to read it, only the plainest way to give one's name counts, and not in a quotation.
_OWN_NAME = regex.compile(
    r"(?:^|[.!,] )(?i:my name is|my name['’]s|the owner['’]s name is|меня зовут|ich heiße|"
    rf"je m['’]appelle|me llamo|mi chiamo) ({_CAPITALISED}(?: {_CAPITALISED}){{0,2}})"
)
_INTRODUCTION_CHARS = 80
_BATCH = 250
_NAMES_AN_ITEM = 40
# Adding nothing to a column keeps SQLite from preferring its index to the range of ids.
_SCANNED = (items.c.kind.in_(["message", "document", "fact"]), (items.c.space + "").is_not(None))
_LAST_ID = select(func.coalesce(func.max(items.c.id), 0))
_LINKED = (
    SELECT_LABELS.add_columns(mentions.c.item_id)
    .join_from(mentions, tables.labels)
    .where(mentions.c.item_id.in_(IDS))
)

_ID = re.compile(r"e([0-9]{1,18})")
_WORD = regex.compile(r"[[\p{L}\p{M}\p{N}]--\p{Han}]+", regex.VERSION1)
_MOST_WORDS = 40
_MOST_NAMES = 6
_MOST_NAMESAKES = 4


def _any_of(words: frozenset[str]) -> str:
    return f"(?:{'|'.join(sorted(words, key=lambda word: (-len(word), word)))})"


_SURNAME, _TITLE = _any_of(vocabulary.HAN_SURNAMES), _any_of(vocabulary.HAN_TITLES)
_GIVEN = rf"(?:(?!{_any_of(vocabulary.HAN_GRAMMAR)})\p{{Han}}){{1,2}}"
_HAN_NAME = regex.compile(
    rf"(?<!\p{{Han}}){_SURNAME}{_GIVEN}?{_ACTS}|{_INTRODUCED}{_SURNAME}{_GIVEN}?(?:{_ACTS}|\b)"
    rf"|{_SURNAME}{_TITLE}|(?:(?<!\p{{Han}})|{_INTRODUCED})[小老]{_SURNAME}(?:{_ACTS}|\b)"
)


class FoundName(NamedTuple):
    name: str
    sure: bool
    """False if it may be an ordinary word. It then counts only if it is known as a name."""


def find_names(text: str) -> Iterator[FoundName]:
    """Find the names in a text by its capitals and a few word lists, with no model."""
    text = _NOT_PROSE.sub(" . ", text[:_SCANNED_CHARS])
    shouted = text.isupper() and " " in text and not HAN_RUN.search(text)
    runs = () if shouted else _RUN.finditer(text)
    for run in runs:
        opens = not _INSIDE_SENTENCE.match(text, run.start())
        for parts in _between_ordinary_words(run[0]):
            if spotted := _as_name(run[0], parts, opens and parts[0].start() == 0):
                yield spotted
    if HAN_RUN.search(text):
        yield from (FoundName(name, True) for name in _HAN_NAME.findall(text))
    if text.islower():
        words = _LOWER_CASE.findall(text)
        yield from (FoundName(word.title(), False) for word in words if _is_given_name(word))


def _between_ordinary_words(run: str) -> Iterator[list[regex.Match[str]]]:
    parts: list[regex.Match[str]] = []
    for part in _PART.finditer(run):
        stressed = len(part[0]) > 5 and part[0].isupper()
        if not stressed and fold(part[0]) not in vocabulary.NOT_NAMES:
            parts.append(part)
        elif parts:
            yield parts
            parts = []
    if parts:
        yield parts


def _as_name(run: str, parts: list[regex.Match[str]], opens_sentence: bool) -> FoundName | None:
    first = parts[0][0]
    sure = not opens_sentence or _is_given_name(first) or not first[1:].islower()
    if not sure and len(parts) > 1:
        sure, word = True, fold(first).rstrip(".")
        before_name = first.isascii() and _is_given_name(parts[1][0])
        if word not in vocabulary.TITLES and (before_name or _VERB.search(word)):
            parts = parts[1:]
    if not sure and any(fold(first) in words for words in COMMONEST_WORDS.values()):
        return None
    name = run[parts[0].start() : parts[-1].end()]
    is_name = 1 < len(name.rstrip(".")) <= NAME_CHARS and fold(name) not in vocabulary.TITLES
    return FoundName(name, sure) if is_name and len(parts) <= MOST_WORDS else None


def _is_given_name(text: str) -> bool:
    word = read_word(fold(text), personal=True, inflected=True)
    ordinary = (word.forms | {word.text}) & (vocabulary.ALSO_WORDS | vocabulary.NOT_NAMES)
    return bool(word.given) and not ordinary


def backlog(db: Connection) -> int:
    return db.execute(_LAST_ID).scalar_one() - _scanned_through(db)


def scan_next(db: Connection) -> int:
    """Scan some of the backlog, and return how much."""
    start, count = _scanned_through(db), min(backlog(db), _BATCH)
    if not get_property(db, _OWNER_ADOPTED):
        merging.merge_new(db, labels.adopt_owners_speakers(db))
        set_property(db, _OWNER_ADOPTED, "yes")
    if count:
        _scan(db, items.c.id.between(start + 1, start + count))
        set_property(db, _SCANNED_THROUGH, str(start + count))
    return count


def rescan(db: Connection, item_ids: Collection[int]) -> None:
    """Scan items that have come back into recall."""
    for batch in in_batches(list(item_ids), _BATCH):
        _scan(db, items.c.id.in_(batch))


def linked_labels(db: Connection, item_ids: Collection[int]) -> dict[int, list[Label]]:
    found = defaultdict[int, list[Label]](list)
    for batch in in_batches(list(item_ids)):
        for *columns, item_id in db.execute(_LINKED, {"ids": batch}):
            found[item_id].append(Label(*columns))
    return found


def add_mentions(db: Connection, new: Iterable[tuple[Item, Label]]) -> None:
    rows = [
        {"item_id": item.id, "label_id": label.id, "time": item.time, "audience": item.audience}
        for item, label in new
    ]
    if rows:
        db.execute(mentions.insert(), rows)
        log_changes(db, "item_id", (row["item_id"] for row in rows))


def known_han_names(db: Connection, texts: Iterable[str]) -> dict[str, set[str]]:
    """Known Chinese names that may be in the texts, by their first two characters."""
    runs = (run for text in texts for run in HAN_RUN.findall(text))
    keys = {han_key(run[start : start + 2]) for run in runs for start in range(len(run) - 1)}
    found = defaultdict[str, set[str]](set)
    for label in labels.by_key(db, keys, capped=False):
        found[label.name[:2]].add(label.name)
    return found


def han_names_in(text: str, known: dict[str, set[str]]) -> list[str]:
    found, start = [], 0
    while known and start < len(text):
        here = (
            name for name in known.get(text[start : start + 2], ()) if text.startswith(name, start)
        )
        name = max(here, key=len, default="")
        if name:
            found.append(name)
        start += len(name) or 1
    return found


def _scanned_through(db: Connection) -> int:
    return int(get_property(db, _SCANNED_THROUGH) or 0)


def _scan(db: Connection, which: ColumnElement[bool]) -> None:
    batch = [Item(*row) for row in db.execute(SELECT_ITEMS.where(which, *_SCANNED))]
    linked = linked_labels(db, [item.id for item in batch])
    wanted = [
        (item, label)
        for item, found in zip(batch, _labels_in(db, batch), strict=True)
        for label in found
        if not _is_among(label, linked.get(item.id, []))
    ]
    stored, new = labels.get_or_create(db, [label for _, label in wanted])
    add_mentions(db, ((item, stored[label]) for item, label in wanted))
    merging.merge_new(db, new)


def _is_among(label: Label, linked: list[Label]) -> bool:
    """Whether the item has such a link already. Extraction knows better which Anna it means."""
    return any(label.name == each.name or compare(label, each) is not None for each in linked)


def _labels_in(db: Connection, batch: Sequence[Item]) -> Iterable[list[Label]]:
    spotted = [list(find_names(item.text or "")) for item in batch]
    speakers = [_speaker(item) for item in batch]
    known = {each.name for found in spotted for each in found if each.sure} | {*speakers}
    doubtful = {each.name for found in spotted for each in found} - known
    known |= {label.name for label in labels.by_name(db, doubtful)}
    han = known_han_names(db, (item.text or "" for item in batch))
    for name in filter(han_key, known):
        han.setdefault(name[:2], set()).add(name)
    for item, found, speaker in zip(batch, spotted, speakers, strict=True):
        names = [each.name for each in found if each.name in known]
        names += han_names_in(item.text or "", han)
        named = [Label(name) for name in dict.fromkeys(names)][:_NAMES_AN_ITEM]
        if own := _own_name(item):
            named.insert(0, Label(own, PERSON, source="owner"))
        if speaker:
            source = "owner" if item.role == "user" and item.origin == "owner" else "speaker"
            named.insert(0, Label(speaker, PERSON, source=source))
        yield list(dict.fromkeys(named))


def _own_name(item: Item) -> str:
    """The name by which the owner introduces themselves at the start of a text."""
    if item.origin != "owner" or item.kind == "document":
        return ""
    found = _OWN_NAME.search(item.text or "")
    if not found or found.start() > _INTRODUCTION_CHARS:
        return ""
    return "" if regex.search(r'[:"“«>\n]', found.string[: found.start()]) else found[1]


def _speaker(item: Item) -> str:
    name = " ".join((item.speaker or "").split())[:NAME_CHARS]
    nameless = item.role == "assistant" or name.casefold() in ("user", "assistant")
    return "" if nameless or item.kind != "message" else name


def find_by_name(db: Connection, name: str) -> list[int]:
    """Entities with this id or name. Failing that, those whose name it is a part of."""
    name = " ".join(name.split())[:NAME_CHARS]
    if (number := _ID.fullmatch(name)) and (found := labels.by_id(db, [int(number[1])])):
        return [label.entity_id for label in found.values()]
    if not name:
        return []
    matches = merging.similar(db, Label(name))
    namesakes = [each for each in matches[Match.VAGUER] if fold(each.name) == fold(name)]
    found = [*labels.by_name(db, [name]), *matches[Match.SAME], *namesakes]
    return list(dict.fromkeys(each.entity_id for each in found or matches[Match.VAGUER]))


def named_in(db: Connection, text: str) -> list[list[int]]:
    """For each name in a question, the entities that it may mean."""
    names = [each.name for each in find_names(text) if each.sure]
    names += han_names_in(text, known_han_names(db, [text]))
    found: list[list[Label]] = []
    for name in list(dict.fromkeys(names))[:_MOST_NAMES]:
        matches = merging.similar(db, Label(name))
        found.append([*matches[Match.SAME], *matches[Match.VAGUER]] or matches[Match.FULLER])
        if found[-1]:
            text = text.replace(name, " ")
    found += _in_any_case(db, text)
    meant = (tuple(dict.fromkeys(each.entity_id for each in group)) for group in found if group)
    return [list(ids[:_MOST_NAMESAKES]) for ids in dict.fromkeys(meant)][:_MOST_NAMES]


def _in_any_case(db: Connection, text: str) -> list[list[Label]]:
    """Known names among the text's runs of words, since questions often have no capitals."""
    words = _WORD.findall(text)[:_MOST_WORDS]
    telling = [len(word) > 1 and fold(word) not in vocabulary.NOT_NAMES for word in words]
    runs = {
        range(start, start + length): Label(" ".join(words[start : start + length]))
        for length in (3, 2, 1)
        for start in range(len(words) - length + 1)
        if telling[start] and telling[start + length - 1]
    }
    keys = {span: run.parsed.own_keys for span, run in runs.items()}
    known = [
        (each, each.parsed.own_keys) for each in labels.by_key(db, set().union(*keys.values()))
    ]
    found, taken = list[list[Label]](), set[int]()
    for span, run in runs.items():
        if taken.intersection(span) or fold(run.name) in vocabulary.ALSO_WORDS:
            continue
        near = (each for each, its_keys in known if its_keys & keys[span])
        same = [each for each in near if compare(run, each) in (Match.SAME, Match.VAGUER)]
        if not same and len(span) == 1 and run.parsed.personal:
            same = merging.similar(db, run)[Match.VAGUER]
        if same:
            found.append(same)
            taken.update(span)
    return found
