"""The Markdown of an export. It is for reading; a restore reads the JSON Lines."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import groupby
from pathlib import Path

from sqlalchemy import Connection, Row, Select, Table, func, select

from ....memory.entities.tables import labels, mentions
from ....memory.facts.tables import portraits
from ....record.details import Citation
from ....record.items import derived_from
from ....record.schema import every_table, facts, items, revisions, runs, threads

Page = tuple[str, Iterable[str]]

_LIVE = select(items).where(items.c.text.is_not(None)).order_by(items.c.id)
_OWN_PAGES = ("message", "fact", "entity", "observation", "document", "personality")
_WORKINGS = ("tool_call", "tool_result")


def pages(db: Connection, hide: Callable[[str], str]) -> Iterator[Page]:
    """Each file's path, and its text in pieces. `hide` takes the secrets out of a path's name."""
    yield "README.md", [Path(__file__).with_name("about.md").read_text(encoding="utf-8")]
    named = select(threads).where(threads.c.name.is_not(None)).order_by(threads.c.id)
    names = {thread.id: hide(thread.name) for thread in db.execute(named)}
    for thread in db.execute(named).all():
        slug = "-".join(re.findall(r"\w+", names[thread.id]))[:40]
        yield f"conversations/{thread.id}-{slug}.md", _conversation(db, thread, names)
    yield "facts.md", _facts(db)
    yield "entities.md", _entities(db)
    shown = [*_OWN_PAGES, *_WORKINGS]
    for table, info in every_table().items():
        if info.page and info.kind:
            shown.append(info.kind)
            yield f"{table.name}.md", _own_page(db, table, info.page)
    for kind in ("observation", "document"):
        query = _LIVE.where(items.c.kind == kind, ~items.c.replaced)
        yield f"{kind}s.md", _listed(db, f"{kind.title()}s", query, names)
    others = _LIVE.where(items.c.kind.not_in(shown), ~items.c.replaced)
    yield "notes.md", _listed(db, "Profile, episodes and other notes", others, names)


def _conversation(db: Connection, thread: Row, names: dict[int, str]) -> Iterator[str]:
    yield f"# {_inline(names[thread.id])}\n"
    if thread.forked_from_id in names:
        yield f"\nIt goes on from {_inline(names[thread.forked_from_id])}.\n"
    own = _LIVE.where(
        items.c.thread_id == thread.id, items.c.position > 0, items.c.kind == "message"
    )
    for message in db.execute(own):
        retried = "replaced by a retry" if message.replaced else ""
        yield _entry(message, message.speaker or message.role, retried)


def _facts(db: Connection) -> Iterator[str]:
    yield "# Facts\n"
    history = select(revisions, runs.c.time).join(runs).order_by(revisions.c.id)
    query = _LIVE.add_columns(facts.c.valid_to, facts.c.closed_by)
    for fact in db.execute(query.join(facts, facts.c.item_id == items.c.id)):
        state = f"held until {_time(fact.valid_to)}" if fact.valid_to else "holds"
        successor = fact.closed_by and f"ended by #{fact.closed_by}"
        yield _entry(fact, "withdrawn" if fact.replaced else state, successor, fact.origin)
        if sources := derived_from(db, [fact.id]).get(fact.id):
            yield f"- from {', '.join(f'#{each}' for each in sorted(sources))}\n"
        for change in db.execute(history.where(revisions.c.fact_id == fact.id)):
            undone = " (undone)" if change.undone else ""
            yield f"- {_time(change.time)}: {_inline(change.action)}{undone}\n"


def _entities(db: Connection) -> Iterator[str]:
    yield "# Entities\n"
    count = select(func.count()).where(mentions.c.label_id == labels.c.id).scalar_subquery()
    query = select(*labels.c["entity_id", "name", "type"], count.label("mentions"), items.c.text)
    joined = labels.outerjoin(portraits, portraits.c.entity_id == labels.c.entity_id).outerjoin(
        items, items.c.id == portraits.c.item_id
    )
    rows = db.execute(query.select_from(joined).order_by(labels.c.entity_id, labels.c.id))
    for entity_id, group in groupby(rows, lambda row: row.entity_id):
        found = list(group)
        names = ", ".join(dict.fromkeys(each.name for each in found))
        kind = next((each.type for each in found if each.type != "unknown"), "")
        times = f"{sum(each.mentions for each in found):,} mentions"
        yield _heading(f"e{entity_id}", names, kind, times)
        yield _fenced(found[0].text) if found[0].text else ""


def _own_page(
    db: Connection, table: Table, describe: Callable[[Row], Sequence[object]]
) -> Iterator[str]:
    yield f"# {table.name.title()}\n"
    query = select(table, *items.c["id", "time", "text"]).join(items, items.c.id == table.c.item_id)
    for row in db.execute(query.where(items.c.text.is_not(None)).order_by(items.c.id)):
        yield _entry(row, *describe(row))


def _listed(db: Connection, title: str, query: Select, names: dict[int, str]) -> Iterator[str]:
    yield f"# {title}\n"
    for item in db.execute(query):
        file = Citation.of(item.detail).file
        yield _entry(item, item.kind, file or names.get(item.thread_id), item.origin)


def _entry(item: Row, *about: object) -> str:
    return _heading(f"#{item.id}", _time(item.time), *about) + _fenced(item.text)


def _heading(*parts: object) -> str:
    return f"\n## {' · '.join(_inline(part) for part in parts if part)}\n\n"


def _fenced(text: str) -> str:
    """Word for word, and inert in any viewer."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("```+", text))])
    return f"{fence}text\n{text}\n{fence}\n"


def _inline(text: object) -> str:
    return re.sub(r"[\\`*_<\[&]", r"\\\g<0>", " ".join(str(text).split()))


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"
