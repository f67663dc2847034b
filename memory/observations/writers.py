"""The observer and the reflector: they ask a model for entries, and store nothing themselves."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ...config.errors import InvalidOutput
from ...models.tokens import count_tokens, head_within
from ...record.items import Item
from ..background_model import BackgroundModel, numbered
from ..quoting import as_one_line, author, stamp
from .entries import Entry, read_entries
from .log import Observation, size

_OBSERVER_PROMPT = Path(__file__).with_name("observer.md").read_text(encoding="utf-8")
_REFLECTOR_PROMPT = Path(__file__).with_name("reflector.md").read_text(encoding="utf-8")
_PRESSURES = (
    "Aim for half the length.",
    "A first try was too long. Aim for 40% of the length: drop all low entries.",
    "Two tries were too long. Aim for 30% of the length: drop details unless a task needs them.",
    "This is the last try. Aim for 20% of the length: one short line for each lasting subject.",
)
_SMALLER = 0.8
_FEWEST_TO_PRESS = 4


Observer = Callable[
    [BackgroundModel, Sequence[Item], Sequence[Observation]], Awaitable[list[Entry]]
]
Reflector = Callable[[BackgroundModel, Sequence[Observation]], Awaitable[list[Entry]]]


async def observe(
    desk: BackgroundModel, messages: Sequence[Item], earlier: Sequence[Observation]
) -> list[Entry]:
    """Entries that stand for the messages. `earlier` is the end of the log so far."""
    texts = [_excerpt(message.text or "", desk.reading_tokens // 2) for message in messages]
    lines = [
        f"[{stamp(message.time, desk.zone)}] {author(message, 'Assistant')}: {as_one_line(text)}"
        for message, text in zip(messages, texts, strict=True)
    ]
    recap = head_within(
        "\n".join(each.render(desk.zone) for each in earlier)[::-1], desk.reading_tokens // 8
    )
    task = f"<messages>\n{numbered(lines)}\n</messages>\n\nWrite the entries."
    if recap:
        task = f"The log so far ends:\n<log>\n{recap[::-1]}\n</log>\n\n{task}"
    entries = await _ask_for_entries(desk, _OBSERVER_PROMPT, task, texts)
    if size([entry.text for entry in entries]) > max(count_tokens("\n".join(lines)), 100):
        raise InvalidOutput("The entries are longer than the messages.")
    return entries


async def reflect(desk: BackgroundModel, log: Sequence[Observation]) -> list[Entry]:
    """A denser log. It is rewritten in slices, because a model writes far less than it reads."""
    entries: list[Entry] = []
    start = 0
    while start < len(log):
        stop, tokens = start, 0
        while stop < len(log) and (stop == start or tokens < desk.reading_tokens):
            tokens += size([log[stop].item.text or ""])
            stop += 1
        if size([each.item.text or "" for each in log[stop:]]) < desk.reading_tokens // 4:
            stop = len(log)  # A few entries alone have nothing to be merged with.
        for entry in await _condense(desk, log[start:stop]):
            entries.append(replace(entry, cites=[start + index for index in entry.cites]))
        start = stop
    return entries


async def _condense(desk: BackgroundModel, log: Sequence[Observation]) -> list[Entry]:
    texts = [each.item.text or "" for each in log]
    listing = f"<log>\n{numbered([each.render(desk.zone) for each in log])}\n</log>"
    for pressure in _PRESSURES if len(log) >= _FEWEST_TO_PRESS else _PRESSURES[:1]:
        entries = await _ask_for_entries(desk, _REFLECTOR_PROMPT, f"{listing}\n\n{pressure}", texts)
        if size([entry.text for entry in entries]) <= size(texts) * _SMALLER:
            return entries
    return unchanged(log)


def unchanged(log: Sequence[Observation]) -> list[Entry]:
    """Entries that carry these over into the next generation word for word."""
    return [
        Entry(each.priority, [index], each.refers_to, [each.item.text or ""])
        for index, each in enumerate(log)
    ]


async def _ask_for_entries(
    desk: BackgroundModel, instructions: str, task: str, texts: list[str]
) -> list[Entry]:
    return read_entries(await desk.instruct(instructions, task), texts, instructions)


def checked(entries: list[Entry], cited: Sequence[Item]) -> list[Entry]:
    """A writer may be the owner's own code, so what storing relies on is checked again."""
    known = set(range(len(cited)))
    if not entries or not all(each.cites and known.issuperset(each.cites) for each in entries):
        raise InvalidOutput("There must be an entry, and every entry must cite a source.")
    return entries


def _excerpt(text: str, tokens: int) -> str:
    head = head_within(text, tokens)
    return text if head == text else f"{head}… ({len(text) - len(head):,} more characters)"


OBSERVERS: dict[str, Observer | None] = {"default": observe, "off": None}
REFLECTORS: dict[str, Reflector | None] = {"default": reflect, "off": None}
