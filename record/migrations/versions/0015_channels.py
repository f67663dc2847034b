"""Any channel in the inbox, the outbox and the places, with text in place of Telegram's numbers."""

import json
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

Row = dict[str, Any]
_NEW_TYPES = {
    **dict.fromkeys(("chat_id", "topic_id", "message_id"), sa.Text()),
    "body": sa.JSON(none_as_null=True),
}


def upgrade() -> None:
    _rebuild("inbox", _update, sa.Column("text", sa.Text()))
    is_group = sa.Column("is_group", sa.Boolean(), nullable=False)
    _rebuild("outbox", _entry, is_group, sa.Column("choices", sa.JSON(none_as_null=True)))
    _rebuild("places", _with_text_ids)
    for table in ("inbox", "outbox"):
        op.create_index(f"{table}_by_key", table, ["channel", "key"], unique=True)
    op.create_index("inbox_by_state", "inbox", ["handled", "id"])
    op.create_index("outbox_by_state", "outbox", ["state", "chat_id", "id"])
    op.create_index("outbox_by_kind", "outbox", ["kind", "run_id"])

    db, properties = op.get_bind(), sa.table("properties", sa.column("name"), sa.column("value"))
    for name in ("telegram_paired", "telegram_upgrades"):
        if ids := db.scalar(sa.select(properties.c.value).filter_by(name=name)):
            as_text = json.dumps(json.loads(ids, parse_int=str))
            db.execute(properties.update().filter_by(name=name).values(value=as_text))


def _rebuild(name: str, convert: Callable[[Row], Row], *added: sa.Column) -> None:
    """Make the table anew. Its numbering goes on, or an old button would answer a new card."""
    db, is_numbered = op.get_bind(), name != "places"
    old = sa.Table(name, sa.MetaData(), autoload_with=db)
    rows = [convert(dict(row)) for row in db.execute(old.select()).mappings()]
    if db.dialect.name == "sqlite":
        read = f"SELECT seq FROM sqlite_sequence WHERE name = '{name}'"
        write = f"INSERT INTO sqlite_sequence VALUES ('{name}', :last)"
    else:
        read = f"SELECT nextval(pg_get_serial_sequence('{name}', 'id'))"
        write = f"SELECT setval(pg_get_serial_sequence('{name}', 'id'), :last, false)"
    last = db.scalar(sa.text(read)) if is_numbered else None
    columns = [sa.Column("channel", sa.Text(), nullable=False, primary_key=not is_numbered)]
    for each in old.columns:
        kind = _NEW_TYPES.get(each.name, each.type)
        columns.append(
            sa.Column(each.name, kind, primary_key=each.primary_key, nullable=each.nullable)
        )
    op.drop_table(name)
    new = op.create_table(name, *columns, *added, sqlite_autoincrement=is_numbered)
    if last:
        db.execute(sa.text(write), {"last": last})
    if rows:
        db.execute(new.insert(), rows)


def _update(row: Row) -> Row:
    body, text = row["body"] or {}, None
    if row["turn"] and (message := body.get("message") or body.get("edited_message")):
        text = str(message.get("text") or message.get("caption") or "")
        text = text.encode(errors="replace").decode().replace("\0", "")
    return row | {"channel": "telegram", "text": text}


def _entry(row: Row) -> Row:
    choices = [choice for choice, _ in (row["body"] or {}).get("buttons", ())]
    return _with_text_ids(row) | {"is_group": row["chat_id"] < 0, "choices": choices or None}


def _with_text_ids(row: Row) -> Row:
    return row | {
        "channel": "telegram",
        "chat_id": str(row["chat_id"]),
        "topic_id": str(row["topic_id"] or ""),
        "message_id": str(row["message_id"]) if row["message_id"] else None,
    }
