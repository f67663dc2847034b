"""The observer and the reflector: they ask a model for entries, and store nothing themselves."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path

from sqlalchemy import select

from ...config.errors import InvalidOutput
from ...models.tokens import count_tokens, head_within
from ...record.database import Record
from ...record.items import Item
from ...record.schema import items
from ..background_model import BackgroundModel, numbered
from ..batches import samples
from ..batches.reader import Batch, Reader
from ..batches.skipping import is_aside
from ..quoting import as_one_line, author, stamp
from .entries import Entry, read_entries
from .log import Observation, size

_OBSERVER_PROMPT = Path(__file__).with_name("observer.md").read_text(encoding="utf-8")
_REFLECTOR_PROMPT = Path(__file__).with_name("reflector.md").read_text(encoding="utf-8")
_LENGTH_TARGETS = (
    "Aim for half the length.",
    "A first try was too long. Aim for 40% of the length: drop all low entries.",
    "Two tries were too long. Aim for 30% of the length: drop details unless a task needs them.",
    "This is the last try. Aim for 20% of the length: one short line for each lasting subject.",
)
_SMALLER = 0.8
_FEWEST_TO_RETRY = 4

Observer = Callable[
    [BackgroundModel, Sequence[Item], Sequence[Observation]], Awaitable[list[Entry]]
]
Reflector = Callable[[BackgroundModel, Sequence[Observation]], Awaitable[list[Entry]]]

OBSERVE_JOB = "observe"
REFLECT_JOB = "reflect"


async def observe(
    model: BackgroundModel, messages: Sequence[Item], earlier: Sequence[Observation]
) -> list[Entry]:
    """Entries that stand for the messages. `earlier` is the end of the log so far."""
    texts = [_excerpt(message.text or "", model.reading_tokens // 2) for message in messages]
    lines = [
        f"[{stamp(message.time, model.zone)}] {author(message, 'Assistant')}: {as_one_line(text)}"
        for message, text in zip(messages, texts, strict=True)
    ]
    recap = head_within(
        "\n".join(each.render(model.zone) for each in earlier)[::-1], model.reading_tokens // 8
    )
    task = f"<messages>\n{numbered(lines)}\n</messages>\n\nWrite the entries."
    if recap:
        task = f"The log so far ends:\n<log>\n{recap[::-1]}\n</log>\n\n{task}"
    entries = read_entries(await model.instruct(_OBSERVER_PROMPT, task), texts, _OBSERVER_PROMPT)
    if size([entry.text for entry in entries]) > max(count_tokens("\n".join(lines)), 100):
        raise InvalidOutput("The entries are longer than the messages.")
    return entries


async def reflect(model: BackgroundModel, log: Sequence[Observation]) -> list[Entry]:
    """A denser log. It is rewritten in slices, because a model writes far less than it reads."""
    entries: list[Entry] = []
    start = 0
    while start < len(log):
        stop, tokens = start, 0
        while stop < len(log) and (stop == start or tokens < model.reading_tokens):
            tokens += size([log[stop].item.text or ""])
            stop += 1
        if size([each.item.text or "" for each in log[stop:]]) < model.reading_tokens // 4:
            stop = len(log)  # A few entries alone have nothing to be merged with.
        for entry in await _condense(model, log[start:stop]):
            entries.append(replace(entry, cites=[start + index for index in entry.cites]))
        start = stop
    return entries


async def _condense(model: BackgroundModel, log: Sequence[Observation]) -> list[Entry]:
    texts = [each.item.text or "" for each in log]
    listing = f"<log>\n{numbered([each.render(model.zone) for each in log])}\n</log>"
    targets = _LENGTH_TARGETS if len(log) >= _FEWEST_TO_RETRY else _LENGTH_TARGETS[:1]
    for target in targets:
        answer = await model.instruct(_REFLECTOR_PROMPT, f"{listing}\n\n{target}")
        entries = read_entries(answer, texts, _REFLECTOR_PROMPT)
        if size([entry.text for entry in entries]) <= size(texts) * _SMALLER:
            return entries
    return unchanged(log)


def unchanged(log: Sequence[Observation]) -> list[Entry]:
    """Entries that carry these over into the next generation word for word."""
    return [
        Entry(each.priority, [index], each.refers_to, [each.item.text or ""])
        for index, each in enumerate(log)
    ]


def checked(entries: list[Entry], cited: Sequence[Item]) -> list[Entry]:
    """The entries, checked again for what storing relies on: a writer may be the owner's code."""
    known = set(range(len(cited)))
    if not entries or not all(each.cites and known.issuperset(each.cites) for each in entries):
        raise InvalidOutput("There must be an entry, and every entry must cite a source.")
    return entries


def _excerpt(text: str, tokens: int) -> str:
    head = head_within(text, tokens)
    return text if head == text else f"{head}… ({len(text) - len(head):,} more characters)"


OBSERVERS: dict[str, Observer | None] = {"default": observe, "off": None}
REFLECTORS: dict[str, Reflector | None] = {"default": reflect, "off": None}


def observer_reader(
    record: Record, model: BackgroundModel, observer: Observer, earlier: Sequence[Observation] = ()
) -> Reader[list[Entry]]:
    """The observer as a reader, which one failing text does not stop."""

    async def read(batch: Batch) -> list[Entry]:
        entries = await observer(model, batch.texts, [] if batch.alone else earlier)
        return checked(entries, batch.texts)

    return Reader(OBSERVE_JOB, record, read, lambda: read(Batch(samples.MESSAGES, alone=True)))


async def reflect_on(
    record: Record, model: BackgroundModel, reflector: Reflector, log: Sequence[Observation]
) -> list[Entry]:
    """The log rewritten. An entry that is set aside stays in it as it is."""
    sample = [Observation(item, "medium", None, []) for item in samples.FACTS]
    by_id = {each.item.id: each for each in (*log, *sample)}
    places = {each.item.id: at for at, each in enumerate(log)}

    async def read(batch: Batch) -> list[Entry]:
        return checked(await reflector(model, [by_id[i.id] for i in batch.texts]), batch.texts)

    reader = Reader(REFLECT_JOB, record, read, lambda: read(Batch(samples.FACTS)))
    refused = await asyncio.to_thread(_texts_set_aside, record)
    entries: list[Entry] = []
    left = dict(enumerate(unchanged(log)))
    async for part, written in reader.in_parts([e.item for e in log if e.item.text not in refused]):
        at = [places[item.id] for item in part]
        entries += [replace(each, cites=[at[index] for index in each.cites]) for each in written]
        for index in at:
            del left[index]
    for entry in left.values():
        before = sum(min(each.cites) < entry.cites[0] for each in entries)
        entries.insert(before, entry)
    return entries


def _texts_set_aside(record: Record) -> set[str]:
    """The texts of the entries set aside. Ids would not do: each generation has new ones."""
    with record.read() as db:
        return set(db.scalars(select(items.c.text).where(is_aside(REFLECT_JOB))))
