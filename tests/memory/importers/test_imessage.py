"""Apple's Messages, in a database with the columns that public readers of it use."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from everthread.memory.importers.base import ImportOptions
from everthread.memory.importers.imessage import AppleMessages
from everthread.memory.importers.input_files import InputFile

SCHEMA = """
CREATE TABLE handle (ROWID INTEGER PRIMARY KEY, id TEXT);
CREATE TABLE chat (ROWID INTEGER PRIMARY KEY, chat_identifier TEXT, display_name TEXT);
CREATE TABLE chat_message_join (chat_id INTEGER, message_id INTEGER);
CREATE TABLE message (
    ROWID INTEGER PRIMARY KEY, guid TEXT, text TEXT, attributedBody BLOB, handle_id INTEGER,
    date INTEGER, is_from_me INTEGER, item_type INTEGER DEFAULT 0, associated_message_type INTEGER
);
INSERT INTO handle VALUES (1, '+447700900123'), (2, 'ida@example.com');
INSERT INTO chat VALUES (1, 'chat8841', 'Allotment');
"""
MARCH = 732_205_800


def archived(text):
    data = text.encode()
    size = bytes([len(data)]) if len(data) < 128 else b"\x81" + len(data).to_bytes(2, "little")
    return b"\x04\x0bstreamtyped\x84\x84\x08NSString\x01\x94\x84\x01+" + size + data + b"\x86\x84"


def write(folder, *messages):
    with closing(sqlite3.connect(folder / "chat.db")) as db, db:
        db.executescript(SCHEMA)
        for at, (text, body, handle, reaction) in enumerate(messages, 1):
            row = (at, f"G{at}", text, body, handle, (MARCH + at) * 10**9, not handle, reaction)
            db.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?, ?, ?, 0, ?)", row)
            db.execute("INSERT INTO chat_message_join VALUES (1, ?)", (at,))
    return folder / "chat.db"


def test_a_group_comes_once_with_its_senders_and_what_is_left_out_is_counted(
    bring, stored, memory, tmp_path
):
    path = write(
        tmp_path,
        ("Who has the shed key?", None, 1, 0),
        (None, archived("\ufffcI do, à bientôt"), 0, 0),
        ("Liked “I do”", None, 2, 2001),
    )
    report = bring(path)

    assert stored() == {
        "Messages: Allotment": [
            ("+447700900123", "other", "Who has the shed key?"),
            ("user", "owner", "I do, à bientôt"),
        ]
    }
    first = memory.threads.history("Messages: Allotment", 9)[0]
    assert first.time == datetime(2024, 3, 15, 14, 30, 1, tzinfo=UTC)
    assert report.skipped == {"service messages": 1, "pictures and files without text": 1}
    assert bring(path).already_stored == 2


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufffc"), max_size=300))
def test_any_text_comes_out_whole(tmp_path_factory, text):
    text = f"a{text}z"
    path = write(tmp_path_factory.mktemp("chat"), (None, archived(text), 1, 0), (text, None, 0, 0))
    read = AppleMessages(InputFile.at(path), ImportOptions(UTC))

    assert [each.text for each in read] == [text, text]
