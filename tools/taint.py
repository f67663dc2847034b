"""Taint: whether a model had untrusted text in view, and what it may still do unasked if so.

Only provenance decides. `Item.is_trusted` gives it for stored text, `Section` for a part of the
prompt, and `Tool.is_trusted` for a tool's description; each is untrusted unless shown otherwise.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Self

from sqlalchemy import Connection, select

from ..memory.importers.tables import imported_chats
from ..record.database import Record
from ..record.details import MessageDetail, ToolResultDetail
from ..record.items import (
    TRUSTED_ORIGINS,
    Item,
    Origin,
    any_untrusted,
    derived_from,
    load_item,
    load_items,
)
from ..record.runs import journal, ledger
from ..record.runs.journal import Call
from ..record.runs.run import Run
from ..record.schema import threads
from ..record.turns import enclosed_in

PICKS = 3
"""How often one request may choose an address unasked. Each choice tells a site a few bits."""

_FETCHING = ("web_fetch", "browser_open")
"""They share one count of picks."""
_ADDRESS = re.compile(
    r"(?<![a-z0-9_.@-])(?:https?://|[\w-]+(?:\.[\w-]+)+)[^\s<>\"`，。！？；、」）]*", re.I
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n\s*\n")
_CLOSERS = {")": "(", "]": "["}


@dataclass(frozen=True)
class Section:
    """A part of the prompt, with the least trusted origin of what it holds."""

    text: str = ""
    origin: Origin = "external"
    needs_tools: bool = False
    """Whether it is of no use to a model that has none."""
    essential: bool = False
    """Whether even the small local model is shown it."""
    if_tainted: str = ""
    """Untrusted lines that a turn is shown too, with its new message, if it is tainted anyway."""

    @classmethod
    def summing_up(cls, text: str, trusted: Iterable[bool]) -> Self:
        """A section made of texts, given whether each of them is trusted."""
        return cls(text, "agent" if all(trusted) else "external")

    @property
    def is_trusted(self) -> bool:
        return not self.text or self.origin in TRUSTED_ORIGINS


@dataclass(frozen=True)
class Objection:
    """Why a call that was written with untrusted text in view needs approval."""

    reason: str
    each_time: bool = False
    """Whether the owner must see this very call, whatever they have allowed before."""


@dataclass(frozen=True)
class Taint:
    """What was in view when the model wrote one call."""

    tainted: bool
    """Whether any of it is untrusted."""
    record: Record
    run: Run
    call: Call
    shown: Sequence[Item]
    """The window's messages, and what was recalled."""

    @cached_property
    def message(self) -> Item:
        """The one that began this run."""
        with self.record.read() as db:
            return load_item(db, self.run.id)

    @cached_property
    def request(self) -> Item | None:
        """The message or job that all this work comes of, if it is trusted."""
        with self.record.read() as db:
            first = load_item(db, ledger.lineage(db, self.run)[-1].id)
        return first if first.text and first.is_trusted else None

    @cached_property
    def is_direct(self) -> bool:
        """Whether outside text came into this very run, as an enclosure or an earlier result."""
        with self.record.read() as db:
            rounds, enclosed = journal.read(db, self.run.id), enclosed_in(db, self.message)
        earlier = journal.calls_of(rounds[:-1])
        return bool(enclosed) or any(call.effects.raw for call in earlier)

    def is_owners_sentence(self, text: str) -> bool:
        """Whether the text is the owner's message, or one whole sentence of it, unchanged."""
        if self.message.origin != "owner":
            return False
        said = self.message.text or ""
        wanted = _without_stop(text)
        return bool(wanted) and wanted in map(_without_stop, [said, *_SENTENCE_END.split(said)])

    def objection_to_fetching(self, argument: str) -> Objection | None:
        """None if the address in that argument was given, and choosing it tells little."""
        with self.record.read() as db:
            earlier = _calls_before(db, self.run, self.call)
            given = set(_given_addresses(db, self.shown, earlier))
        requested = set(addresses_in(self.request.text or "")) if self.request else set()
        given |= requested
        alike = _FETCHING if self.call.tool in _FETCHING else (self.call.tool,)
        fetches = (each for each in [*earlier, self.call] if each.tool in alike)
        addresses = [_spelt_out(str(json.loads(each.arguments).get(argument))) for each in fetches]
        if addresses[-1] not in given:
            return Objection(
                "Neither you nor the search engine gave this address. An address, or a choice "
                "among a page's links, can carry data out."
            )
        picks = [
            place
            for place, address in enumerate(addresses)
            if address in given and (address not in requested or address in addresses[:place])
        ]
        if len(addresses) - 1 in picks[PICKS:]:
            return Objection(
                f"It has chosen {PICKS} addresses for this request, and a row of choices can "
                "carry data out."
            )
        return None


def quotes_untrusted(db: Connection, quoted: Collection[Item]) -> bool:
    """Whether recalling these shows untrusted text. Each comes with the name of its thread."""
    if any_untrusted(quoted):
        return True
    # An imported chat is named "Service: title", and anyone in it may have set the title.
    titled = select(threads.c.id).join(imported_chats).where(threads.c.name.contains(": "))
    among = threads.c.id.in_({item.thread_id for item in quoted if item.thread_id})
    return bool(quoted) and db.scalar(titled.where(among).limit(1)) is not None


def addresses_in(text: str) -> Iterator[str]:
    """The web addresses in prose. Each has one reading, since a choice of two would tell a bit."""
    for match in _ADDRESS.finditer(text):
        yield _spelt_out(_before_unopened_bracket(match[0]).rstrip(".,;:!?'*»”"))


def _given_addresses(db: Connection, shown: Sequence[Item], calls: list[Call]) -> Iterator[str]:
    """Those in trusted texts, and those that the search engine gave in this turn or the window."""
    results = [call.outcome for call in calls if call.outcome]
    quoted = derived_from(db, [each.id for each in results]).values()
    for item in [*shown, *load_items(db, {key for ids in quoted for key in ids}).values()]:
        if item.is_trusted:
            yield from addresses_in(item.text or "")
    remembered = [key for item in shown for key in MessageDetail.of(item.detail).results]
    for result in [*results, *load_items(db, remembered).values()]:
        yield from map(_spelt_out, ToolResultDetail.of(result.detail).addresses)


def _calls_before(db: Connection, run: Run, call: Call) -> list[Call]:
    """Those of the whole request, so that subagents and tasks share one count of picks.

    A round is stored before any of its calls runs, so calls that run side by side agree on it.
    """
    family = ledger.with_descendants(db, ledger.lineage(db, run)[-1].id)
    rounds = sorted((r for key in family for r in journal.read(db, key)), key=lambda r: r.id)
    last = (call.run_id, call.number)
    return [*takewhile(lambda each: (each.run_id, each.number) != last, journal.calls_of(rounds))]


def _spelt_out(address: str) -> str:
    """With the scheme and the root's slash that its request would have anyway."""
    if "://" not in address:
        address = f"https://{address}"
    return f"{address}/" if re.fullmatch(r"\w+://[^/?#]*", address) else address


def _before_unopened_bracket(text: str) -> str:
    opened: list[str] = []
    for place, character in enumerate(text):
        if character in _CLOSERS.values():
            opened.append(character)
        elif character in _CLOSERS and (not opened or opened.pop() != _CLOSERS[character]):
            return text[:place]
    return text


def _without_stop(sentence: str) -> str:
    return sentence.strip().removesuffix(".").removesuffix("。")
