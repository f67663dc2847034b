"""Watches: code looks for a new message or a changed page, and only then is a model asked."""

import asyncio
import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Self

from ...config.errors import InputError
from ...config.sections import SearchSettings
from ...memory.index.terms import folded
from ...memory.mail.stored import StoredMail
from ...memory.memory import Memory
from ...record.database import Record
from ...record.incoming import Quoted
from ...record.items import SELECT_ITEMS, Item, load_item
from ...record.schema import items
from ...record.storing import LAST_ID
from .timetable import WatchState
from .timing import Timing

_PAGE_INTERVAL, _MESSAGE_INTERVAL = "1h", "1m"
_SHORTEST_FOR_A_PAGE = timedelta(minutes=5)
_FAILURES_TOLD = 3
_MESSAGES_AT_ONCE = 500
_MOST_MESSAGES = 5
_SHOWN_CHARS = 4_000
# A sender's clock may be slow, but what is older than this came with an import.
_CLOCK_SLACK = timedelta(minutes=10)
_WORDED = re.compile(
    r"(When|Each time) (?:(https?://\S+) changes|a message comes"
    r'(?: from [“"](.+?)[”"])?(?: with [“"](.+?)[”"])?): (.+)',
    re.DOTALL,
)


@dataclass(frozen=True)
class Watch:
    """What is watched, and what to do then. Its text is all that is stored of it."""

    task: str
    page: str = ""
    sender: str = ""
    """Names or addresses, with commas between. Any one will do."""
    words: str = ""
    """The same, for the message's text."""
    each_time: bool = False

    @classmethod
    def checked(cls, task: str, page: str, sender: str, words: str, each_time: bool) -> Self:
        page, sender, words = (
            " ".join(re.sub('[“”"]', "", x).split()) for x in (page, sender, words)
        )
        if bool(page) == bool(sender or words):
            raise InputError("Give either a page, or the sender or words of a message.")
        if page and "://" not in page:
            page = f"https://{page}"
        watch = cls(task.strip() or "Tell me.", page.replace(" ", "%20"), sender, words, each_time)
        return cls.read(str(watch))

    @classmethod
    def read(cls, text: str) -> Self:
        if not (found := _WORDED.fullmatch(text)):
            raise InputError(
                "Word a watch as 'When https://… changes: TASK', or as "
                "'When a message comes from “NAME”: TASK'."
            )
        return cls(found[5], found[2] or "", found[3] or "", found[4] or "", found[1] != "When")

    def __str__(self) -> str:
        what = f"{self.page} changes" if self.page else "a message comes"
        if self.sender:
            what += f" from “{self.sender}”"
        if self.words:
            what += f" with “{self.words}”"
        return f"{'Each time' if self.each_time else 'When'} {what}: {self.task}"

    def timing(self, every: str, zone: tzinfo) -> Timing:
        """When to look."""
        now, usual = datetime.now(UTC), _PAGE_INTERVAL if self.page else _MESSAGE_INTERVAL
        timing = Timing.read("", every or usual, "", now, zone)
        first = timing.after(now, zone)
        second = first and timing.after(first, zone)
        if self.page and first and second and second - first < _SHORTEST_FOR_A_PAGE:
            raise InputError("A page is looked at every five minutes at most.")
        return timing

    def matches(self, message: Item) -> bool:
        sender = f"{message.speaker or ''} {StoredMail.of(message).sender}"
        return _has_any(sender, self.sender) and _has_any(message.text or "", self.words)


@dataclass(frozen=True)
class Sighting:
    """What one look found."""

    state: WatchState
    changes: list[Quoted] = field(default_factory=list)
    problem: str = ""
    """Set once, when the page has failed several times running."""


async def first_state(memory: Memory, search: SearchSettings, watch: Watch) -> WatchState:
    """What a new watch starts from. A page that cannot be read is refused now."""
    if not watch.page:
        return WatchState()
    return _compared(memory.record, watch, WatchState(), await _fetched(search, watch)).state


async def look(
    memory: Memory, search: SearchSettings, watch: Watch, watch_id: int, state: WatchState
) -> Sighting:
    if not watch.page:
        return await asyncio.to_thread(_new_messages, memory, watch, watch_id, state)
    try:
        return _compared(memory.record, watch, state, await _fetched(search, watch))
    except InputError as error:
        state = replace(state, failures=state.failures + 1)
        return Sighting(state, problem=str(error) if state.failures == _FAILURES_TOLD else "")


async def _fetched(search: SearchSettings, watch: Watch) -> str:
    from ...tools.web.page import fetch_text

    if not search.fetch:
        raise InputError("Pages are not fetched, since search.fetch is off.")
    return await fetch_text(search, watch.page)


def _compared(record: Record, watch: Watch, before: WatchState, text: str) -> Sighting:
    """Lines that only changed their order or spacing are no change."""
    tidy = filter(None, (" ".join(line.split()) for line in text.splitlines()))
    lines = {record.keyed_hash("watched", line).hex()[:12]: line for line in tidy}
    state = WatchState(page=record.keyed_hash(watch.page).hex()[:12], lines=sorted(lines))
    known = set(before.lines)
    if before.page != state.page or known == lines.keys():
        return Sighting(state)
    new = "\n".join(line for key, line in lines.items() if key not in known)
    said = (
        f"The page has changed. Lines that are gone: {len(known - lines.keys())}. New lines:\n"
        f"{new[:_SHOWN_CHARS] or '(none)'}\n\nThe page now begins:\n{text[:_SHOWN_CHARS]}"
    )
    return Sighting(state, [Quoted(said, watch.page)])


def _new_messages(memory: Memory, watch: Watch, watch_id: int, state: WatchState) -> Sighting:
    """Others' messages since the last look: mail, a group's, a webhook's, or an import's."""
    last_id, found = max(state.last_id, watch_id), list[Item]()
    with memory.record.read() as db:
        since, newest = load_item(db, watch_id).time - _CLOCK_SLACK, db.scalar(LAST_ID) or 0
        incoming = SELECT_ITEMS.where(
            items.c.origin.in_(["other", "external"]),
            items.c.role != "assistant",
        )
        # By ranges of ids, so that a look costs the same whatever was stored before.
        while last_id < newest and len(found) < _MOST_MESSAGES:
            stop = min(last_id + _MESSAGES_AT_ONCE, newest)
            rows = db.execute(incoming.where(items.c.id.between(last_id + 1, stop)))
            new = (x for x in (Item(*row) for row in rows) if x.kind == "message" and x.text)
            found += (each for each in new if each.time >= since and watch.matches(each))
            last_id = stop
    if len(found := sorted(found, key=lambda each: each.id)) > _MOST_MESSAGES:
        found, last_id = found[:_MOST_MESSAGES], found[_MOST_MESSAGES - 1].id
    changes = [
        Quoted(
            f"#{each.id}, from {each.speaker}:\n{(each.text or '')[:_SHOWN_CHARS]}",
            "a new message",
            each.id,
        )
        for each in found
    ]
    return Sighting(WatchState(last_id), changes)


def _has_any(text: str, wanted: str) -> bool:
    """Whether the text has all words of one of the choices. Each may be a longer word's start."""
    text = folded(text)

    def has(word: str) -> bool:
        start = "(?<![a-z0-9])" if word[0].isascii() and word[0].isalnum() else ""
        return bool(re.search(start + re.escape(word), text))

    choices = [folded(each).split() for each in wanted.split(",") if each.strip()]
    return not choices or any(all(map(has, words)) for words in choices)
