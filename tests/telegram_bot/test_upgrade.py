"""What the bot stored before format 0015, when ids were numbers, goes on where it was."""

import json
import time
import zipfile

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from bot_api import BOT, FORUM, GROUP, OWNER, Sent
from helpers import ROOT, eventually

from everthread.agent import Agent
from everthread.agent.messaging.addresses import ChatAddress
from everthread.agent.messaging.outbox import note
from everthread.record.database import get_property

SUPERGROUP, CARD, ERASED_CARD = -1_000_000_009, 3, 9
NOW = int(time.time() * 1e6)


def insert(db, table, **row):
    db.execute(sa.Table(table, sa.MetaData(), autoload_with=db).insert(), row)


def write_old_state(db, update):
    """Paired, with a group and a topic, an update in hand, two unsent messages and a card."""
    properties = {
        "telegram_paired": f"[{OWNER}]",
        "telegram_code": "00ff 1.5",
        "telegram_cursor": "56",
        "telegram_upgrades": f"[[{GROUP}, {SUPERGROUP}]]",
    }
    for name, value in properties.items():
        insert(db, "properties", name=name, value=value)
    for number, (name, chat, topic) in enumerate([("Home", GROUP, 0), ("Trip", FORUM, 7)], 20):
        insert(db, "threads", id=number, name=name, audience=f"telegram:{chat}", created=NOW)
        insert(db, "places", chat_id=chat, topic_id=topic, agent="", thread_id=number)
    key = f"{BOT['id']}:{update['update_id']}"
    insert(db, "inbox", key=key, received=NOW, handled=False, body=update, turn="telegram:turn")
    usual = {"chat_id": OWNER, "topic_id": 0, "agent": "", "part": 0, "attempts": 0, "due": NOW}
    rows = [
        {"kind": "text", "state": "pending", "item_id": 49},
        {"kind": "note", "state": "pending", "chat_id": GROUP, "body": {"text": "Left over."}},
        {"kind": "card", "state": "sent", "key": "approval::1", "message_id": 77},
        *[{"kind": "card", "state": "sent"}] * (ERASED_CARD - CARD),
    ]
    for number, row in enumerate(rows):
        insert(db, "outbox", **usual | {"key": f"old:{number}"} | row)
    db.exec_driver_sql(f"DELETE FROM outbox WHERE id > {CARD}")


def check_the_store(agent):
    store, owner = agent.channels.store("telegram"), ChatAddress("telegram", str(OWNER))
    assert store.owners.all() == [str(OWNER)]
    assert store.chats.get(ChatAddress("telegram", str(FORUM), "7")).thread_id == 21
    assert [each.is_group for each in store.outbox.unsent()] == [False, True]
    assert [(each.id, each.message_id) for each in store.outbox.open_cards()] == [(CARD, "77")]
    assert [each.turn for each in store.updates.waiting()] == ["telegram:turn"]
    with agent.memory.record.read() as db:
        kept = [get_property(db, f"telegram_{name}") for name in ("code", "cursor")]
    assert kept == ["00ff 1.5", "56"]
    store.outbox.add([note("new", owner, "New.")])
    assert store.outbox.unsent()[-1].id == ERASED_CARD + 1


@pytest.mark.parametrize("version", [pytest.param("0008", marks=pytest.mark.slow), "0014"])
def test_an_old_home_goes_on_where_it_was(version, home, telegram, start_bot, open_agent, model):
    with zipfile.ZipFile(ROOT / f"tests/stored/{version}.zip") as kept:
        kept.extractall(home, [name for name in kept.namelist() if name != "config.toml"])
    telegram.write("@ever_bot in hand", chat=FORUM, topic=7)
    telegram.upgrade(GROUP, SUPERGROUP, announced=False)
    engine = sa.create_engine(f"sqlite:///{home / 'record.db'}")
    with engine.begin() as db:
        write_old_state(db, telegram.updates[0])
        terms = json.dumps({"attended": True, "channel": f"telegram:{OWNER}:0"})
        db.exec_driver_sql("UPDATE turn_runs SET terms = ? WHERE id = 51", (terms,))
        db.exec_driver_sql("UPDATE approvals SET expires = ?", (NOW + 3600 * 10**6,))
    engine.dispose()
    telegram.sent.append(card := Sent(77, OWNER, None, "Allow?", buttons={"Deny": f"{CARD}:deny"}))

    check_the_store(agent := open_agent(telegram__owner_ids=[]))
    model.will("In the topic.", "In the group.", "It stays.")
    start_bot(agent)
    assert telegram.shown("In the topic.").topic == 7
    assert telegram.shown("Left over.").chat == SUPERGROUP
    telegram.write("@ever_bot hello", chat=SUPERGROUP)
    telegram.shown("In the group.")
    telegram.press(card, "Deny")
    telegram.shown("It stays.")
    eventually(lambda: not card.buttons)
    unsent = agent.threads.message(49).text
    assert telegram.texts() == ["memory_forget: denied.", unsent, "New.", "It stays."]
    assert [each.text for each in agent.threads.history("Trip")] == ["in hand", "In the topic."]
    assert [each.text for each in agent.threads.history("Home")] == ["hello", "In the group."]


@pytest.mark.slow
def test_postgres_is_migrated_too(on_servers, open_agent):
    engine = sa.create_engine(sa.make_url(on_servers).set(drivername="postgresql+psycopg"))
    with engine.begin() as db:
        config = Config(attributes={"connection": db})
        config.set_main_option("script_location", str(ROOT / "record/migrations"))
        command.upgrade(config, "0014")
        write_old_state(db, {"update_id": 1, "message": {"text": "In hand"}})
    engine.dispose()
    check_the_store(open_agent())


def test_an_old_export_brings_its_places(open_agent, cli, tmp_path):
    agent = open_agent()
    thread = agent.threads.ensure("Trip", f"telegram:{FORUM}")
    export = tmp_path / "export"
    assert cli("export", export).code == 0
    rows = [{"chat_id": FORUM, "topic_id": 7, "message_id": 5}, {"chat_id": OWNER, "topic_id": 0}]
    lines = (json.dumps(row | {"agent": "", "thread_id": thread.id}) + "\n" for row in rows)
    (export / "record/places.jsonl").write_text("".join(lines))
    about = json.loads((manifest := export / "everthread-export.json").read_text())
    manifest.write_text(
        json.dumps(about | {"schema": "0014", "rows": about["rows"] | {"places": 2}})
    )
    with Agent.open(tmp_path / "new", background=False) as new:
        new.memory.import_file(export)
        chats = new.channels.store("telegram").chats
        assert chats.get(ChatAddress("telegram", str(FORUM), "7")).message_id == "5"
        assert chats.get(ChatAddress("telegram", str(OWNER))).thread_id == thread.id
