"""What one person has put in the shared space: a file that they write and the others read.

The others copy from this file alone, and so never open that person's record.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import AwareDatetime, BaseModel, Field, TypeAdapter
from sqlalchemy import Connection, select

from ...config.errors import StorageError, one_line
from ...config.paths import Home, write_private
from ...memory.documents.tables import documents, passages
from ...record.items import Item, load_items
from ...record.schema import facts

ShareKind = Literal["fact", "list", "document", "reminder"]


class Share(BaseModel):
    """A fact, list or document for the household, or a reminder for one person in it."""

    id: str = Field(default_factory=lambda: secrets.token_hex(3))
    kind: ShareKind
    title: str = ""
    texts: dict[int, str]
    """By their items' ids in the sharer's record."""
    times: dict[int, AwareDatetime]
    """Those items' times, since a restored record may give their ids to other texts."""
    edits: int = 0
    """How often a list was rewritten. Any other change of a text is an erasure."""
    document_id: int | None = None
    to: str | None = None
    """The id of the person whom a reminder is for."""
    due: AwareDatetime | None = None

    @property
    def text(self) -> str:
        return "\n\n".join(self.texts.values())

    def holding(self, found: list[Item]) -> "Share":
        texts = {each.id: each.text or "" for each in found}
        times = {each.id: each.time for each in found}
        return self.model_copy(update={"texts": texts, "times": times})

    def as_it_stands(self, db: Connection) -> "Share":
        """The share after any correction or erasure. With no texts, it has ended."""
        known = load_items(db, self.times).values()
        found = [each for each in known if each.time == self.times[each.id]]
        title = self.title
        if found and self.kind == "fact":
            found = _corrected(db, found[0])
        elif found and self.document_id:
            own = select(passages.c.item_id).where(passages.c.document_id == self.document_id)
            found = list(load_items(db, db.scalars(own).all()).values())
            path = db.scalar(select(documents.c.path).where(documents.c.id == self.document_id))
            title = Path(path or "").name
        standing = sorted(filter(is_standing, found), key=lambda each: each.id)
        if standing and self.kind == "list":
            title = (standing[0].text or "").partition("\n")[0]
        return self.holding(standing).model_copy(update={"title": title})


_SHARES = TypeAdapter(list[Share])


def is_standing(item: Item) -> bool:
    return bool(item.text) and not item.replaced


def _corrected(db: Connection, fact: Item) -> list[Item]:
    """The fact, or what put it right. What merely came after it was never shared."""
    ending = select(facts.c.valid_to, facts.c.closed_by).where(facts.c.item_id == fact.id)
    if not (row := db.execute(ending).first()):
        return []
    if row.valid_to is None or row.valid_to > datetime.now(UTC):
        return [fact]
    if row.closed_by and row.valid_to == fact.time:
        return _corrected(db, load_items(db, [row.closed_by])[row.closed_by])
    return []


def shares_path(home: Home, person_id: str) -> Path:
    return home.members / ".shared" / f"{person_id}.json"


def read_shares(home: Home, person_id: str) -> list[Share]:
    path = shares_path(home, person_id)
    try:
        return _SHARES.validate_json(path.read_bytes())
    except FileNotFoundError:
        return []
    except (OSError, ValueError) as error:
        cause = one_line(error) if isinstance(error, OSError) else "it is damaged"
        raise StorageError(f"{path} cannot be read: {cause}.") from None


@contextmanager
def changing_shares(home: Home, person_id: str) -> Iterator[list[Share]]:
    """The person's shares, which are saved if the block changes them and ends well."""
    path = shares_path(home, person_id)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        before = read_shares(home, person_id)
        shares = list(before)
        yield shares
        if shares != before:
            write_private(path, _SHARES.dump_json(shares).decode())
