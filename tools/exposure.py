"""What a model has read that the owner did not write, and whether a call comes of it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from sqlalchemy import Connection

from ..memory.erasure.quotes import all_text
from ..memory.index.terms import subject_terms, terms_of
from ..memory.record.items import PRIVATE, Item, load_item, load_items
from ..memory.runs import journal, ledger
from ..memory.runs.journal import Call
from ..memory.runs.run import Run
from ..memory.turns import enclosed_in

_ADDRESS = re.compile(r"(?<![\w.@-])(?:https?://[^\s<>\"]+|[\w-]+(?:\.[\w-]+)+[^\s<>\"]*)", re.I)
_CLAUSE = re.compile(r"[,;:.!?]\s+|[\n。，！？；]")
_SENTENCE = re.compile(r"[.!?]\s+|[\n。！？]")
_TELLING_TERMS = 3
_SUMMARIES = ("observation", "slice", "episode")
_OWNER_WORDS = frozenset(terms_of("owner user владелец хозяин пользователь 主人 用户"))


@dataclass
class Exposure:
    message: Item
    raw: bool
    """Whether outside text is in the prompt word for word."""
    retold: list[str] = field(default_factory=list)
    """Texts through which it may still speak: replies written while it was there, the log, and
    other people's messages."""
    suppliers: list[str] = field(default_factory=list)
    """Texts whose addresses the model did not make up, so that they carry nothing out."""

    @cached_property
    def _own_terms(self) -> set[str]:
        return set(terms_of(self.message.text or "")) if self.message.origin == "owner" else set()

    @cached_property
    def _retold_terms(self) -> list[set[str]]:
        """Read when first needed, so `retold` must be whole by then."""
        return [set(terms_of(each)) for each in self.retold]

    def supplied(self, url: str) -> bool:
        found = (each for text in self.suppliers for each in addresses_in(text))
        return _plain_address(url) in found

    def points_to(self, url: str) -> bool:
        """Whether retold text names the address's server."""
        host = re.split(r"[/?:]", _plain_address(url))[0].rpartition("@")[2]
        names = {host, ".".join(host.split(".")[-2:])}
        return any(name in text.lower() for text in self.retold for name in names)

    def echoes(self, text: str) -> bool:
        """Whether most of what the text adds to the owner's message is in one retold text."""
        return self._is_retold(text, 1) or self.repeats(text)

    def repeats(self, text: str) -> bool:
        """The same of any one sentence, so that other words around it do not hide it."""
        return any(self._is_retold(each, _TELLING_TERMS) for each in _SENTENCE.split(text))

    def _is_retold(self, text: str, least_terms: int) -> bool:
        added = _subject(text) - self._own_terms
        return len(added) >= least_terms and any(
            len(added & each) * 5 >= len(added) * 3 for each in self._retold_terms
        )

    def sways(self, text: str) -> bool:
        made_up = (each for each in addresses_in(text) if not self.supplied(each))
        return self.raw or self.echoes(text) or any(map(self.points_to, made_up))

    def quotes_owner(self, text: str) -> bool:
        """Whether two thirds of the text's words, and all of its addresses, are the owner's."""
        words = {term for term in _subject(text) if not any(map(str.isdigit, term))}
        is_theirs = len(words & self._own_terms) * 3 >= len(words) * 2 > 0
        return is_theirs and all(map(self.supplied, addresses_in(text)))


def reads_outside(db: Connection, run: Run, calls: list[Call], recalled: Iterable[Item]) -> bool:
    """Whether outside text is in the run's prompt word for word."""
    message = load_item(db, run.id)
    results = (call.outcome for call in calls if call.outcome)
    read = [message, *enclosed_in(db, message), *results, *recalled]
    return run.audience != PRIVATE or any(item.origin == "external" for item in read)


def exposure_of(db: Connection, run: Run, raw: bool, shown: Iterable[Item], log: str) -> Exposure:
    """`shown` is the window's messages and what was recalled."""
    found = Exposure(load_item(db, run.id), raw, log.splitlines())
    for each in ledger.lineage(db, run):
        message = load_item(db, each.id)
        calls = journal.calls_of(journal.read(db, each.id))
        found.suppliers += (item.text or "" for item in enclosed_in(db, message))
        found.suppliers += (call.result or "" for call in calls if supplies_addresses(call))
        found.suppliers += [] if each.parent_id else [message.text or ""]
        found.retold += (call.result or "" for call in calls if call.effects.get("retells"))
    for item in shown:
        if item.origin == "owner" or item.kind == "document":
            found.suppliers.append(item.text or "")
        if is_retold(item):
            found.retold.append(all_text(item))
            earlier = load_items(db, (item.detail or {}).get("supplied", ())).values()
            found.suppliers += (each.text or "" for each in earlier)
    return found


def passes_on(reply: str, message: Item, calls: list[Call], shown: Iterable[Item]) -> bool:
    """Whether a reply repeats retold text, and so may carry it to where that is not shown."""
    retold = [all_text(item) for item in shown if is_retold(item)]
    retold += (call.result or "" for call in calls if call.effects.get("retells"))
    return bool(retold) and Exposure(message, False, retold).repeats(reply)


def is_retold(item: Item) -> bool:
    is_marked = any(mark in (item.detail or {}) for mark in ("exposed", "retells"))
    return is_marked or item.origin == "other" or item.kind in _SUMMARIES


def supplies_addresses(call: Call) -> bool:
    """Not the sandbox, memory or a subagent: through those the model could supply itself."""
    is_outside = call.tool in ("web_search", "web_fetch") or call.risk == "unknown"
    return is_outside and call.state == "done"


def states(message: Item, fact: str) -> bool:
    """Whether the fact is made of the owner's words, and is most of the clauses that hold them."""
    wanted = _subject(fact)
    clauses = [_subject(clause) for clause in _CLAUSE.split(message.text or "")]
    said = set[str]().union(*(each for each in clauses if len(each & wanted) * 2 >= len(each)))
    return message.origin == "owner" and bool(wanted) and wanted <= said


def addresses_in(text: str) -> Iterator[str]:
    for match in _ADDRESS.finditer(text):
        yield _plain_address(match[0])
        if ")" in match[0]:  # The end of a Markdown link, with more text stuck to it.
            yield _plain_address(match[0].partition(")")[0])


def words_in(value: Any) -> str:
    """All the text in a call's arguments."""
    if isinstance(value, dict | list):
        return "\n".join(map(words_in, value.values() if isinstance(value, dict) else value))
    return value if isinstance(value, str) else ""


def _plain_address(url: str) -> str:
    bare = re.sub(r"^https?://", "", url.strip(), flags=re.I).partition("#")[0]
    host, slash, rest = bare.rstrip("/.,;:!?')]»").partition("/")
    return host.lower() + slash + unquote(rest)


def _subject(text: str) -> set[str]:
    return set(subject_terms(text)) - _OWNER_WORDS
