"""Exports that hold the given texts, each laid out as its service writes it.

Each function gives the files of one export, in which Max, the owner, says every text.
"""

import csv
import io
import json
import sqlite3
from contextlib import closing
from html import escape

import exports
import zstandard
from exports import MARCH, UNIX

ISO = f"{MARCH:%FT%TZ}"


def lines(*values):
    return "".join(json.dumps(each) + "\n" for each in values)


def chatgpt(texts):
    said = [exports.said("user", text) for text in texts]
    return {"conversations.json": [exports.chatgpt("c", "Bees", *said)]}


def claude(texts):
    about = {"sender": "human", "created_at": ISO}
    messages = [{"uuid": str(at), "text": text, **about} for at, text in enumerate(texts)]
    return {"conversations.json": [{"uuid": "c", "chat_messages": messages}]}


def claude_code(texts):
    about = {"type": "user", "sessionId": "s", "timestamp": ISO}
    events = (
        {"parentUuid": f"m{at - 1}", "uuid": f"m{at}", "message": {"content": text}, **about}
        for at, text in enumerate(texts)
    )
    return {"s.jsonl": lines(*events)}


def openai(texts):
    return {"list.json": [{"role": "user", "content": text, "time": UNIX} for text in texts]}


def own(texts):
    about = {"time": ISO, "speaker": "Max"}
    return {"h.jsonl": lines(*({"id": at, "text": x, **about} for at, x in enumerate(texts)))}


def telegram(texts):
    return {"result.json": exports.telegram("Bo", 7, *(("Max", text) for text in texts))}


def _markup(text):
    return escape(text).replace("\n", "<br>")


def telegram_html(texts):
    messages = "".join(
        f'<div class="message default" id="message{at}"><div class="body"><div class="date" '
        'title="15.03.2024 14:30:00 UTC+00:00"></div><div class="from_name">Max</div>'
        f'<div class="text">\n{_markup(text)}\n</div></div></div>'
        for at, text in enumerate(texts)
    )
    page = f'<html><div class="page_wrap"><div class="history">{messages}</div></div></html>'
    return {"messages.html": page}


def whatsapp_android(texts):
    return {"chat.txt": "".join(f"15/03/2024, 14:30 - Max: {text}\n" for text in texts)}


def whatsapp_ios(texts):
    return {"_chat.txt": "".join(f"[15.03.24, 14:30:00] Max: {text}\r\n" for text in texts)}


GEMINI = "Takeout/My Activity/Gemini Apps/MyActivity"


def gemini(texts):
    about = {"header": "Gemini Apps", "time": ISO, "products": ["Gemini Apps"]}
    return {f"{GEMINI}.json": [{"title": f"Prompted {text}", **about} for text in texts[::-1]]}


def gemini_page(*cells):
    cards = "".join(
        '<div class="outer-cell mdl-cell"><div class="mdl-grid"><div class="header-cell">'
        '<p class="mdl-typography--title">Gemini Apps<br></p></div>'
        f'<div class="content-cell mdl-typography--body-1">{cell}</div>'
        '<div class="content-cell"><b>Products:</b><br>Gemini Apps</div></div></div>'
        for cell in cells
    )
    style = ".mdl-cell{margin:8px}" * 1000
    return f"<html><head><style>{style}</style></head><body><div>{cards}</div></body></html>"


def gemini_html(texts):
    stamp = "Mar 15, 2024, 3:30:00\u202fPM CET"
    cells = (f"Prompted&nbsp;{_markup(text)}<br>{stamp}<br>" for text in texts[::-1])
    return {f"{GEMINI}.html": gemini_page(*cells)}


def codex_item(kind="message", **fields):
    return {"timestamp": ISO, "type": "response_item", "payload": {"type": kind, **fields}}


def codex_said(role, *texts):
    return codex_item(role=role, content=[{"type": "input_text", "text": x} for x in texts])


CODEX_START = {"timestamp": ISO, "type": "session_meta", "payload": {"id": "s", "cwd": "/w/app"}}


def codex(texts):
    said = (codex_said("user", text) for text in texts)
    return {"sessions/2024/03/15/rollout-s.jsonl": lines(CODEX_START, *said)}


def slack(texts, *more):
    messages = [
        {"user": "U1", "type": "message", "ts": f"{UNIX}.{at:06}", "text": escape(text, False)}
        for at, text in enumerate(texts)
    ]
    users = [
        {"id": "U1", "name": "max", "profile": {"real_name": "Max Roth"}},
        {"id": "U2", "name": "anna", "profile": {"real_name": "Anna Berg"}},
    ]
    return {
        "users.json": users,
        "channels.json": [{"id": "C1", "name": "bees"}],
        "bees/2024-03-15.json": [*messages, *more],
    }


def _discord_rows(texts):
    about = {"Timestamp": f"{MARCH:%F %T}"}
    rows = [{"ID": at + 1, **about, "Contents": x, "Attachments": ""} for at, x in enumerate(texts)]
    return rows[::-1]


_DISCORD = {
    "README.txt": "Thanks for using Discord",
    "Messages/index.json": {"7": "Direct Message with bo"},
    "Messages/c7/channel.json": {"id": "7", "type": "DM"},
}


def discord_package(texts):
    return {**_DISCORD, "Messages/c7/messages.json": _discord_rows(texts)}


def discord_csv(texts):
    rows = _discord_rows(texts)
    writer = csv.DictWriter(table := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return {**_DISCORD, "Messages/c7/messages.csv": table.getvalue()}


def discord_exporter(texts, *more):
    about = {"type": "Default", "timestamp": ISO, "author": {"name": "max_r", "nickname": "Max"}}
    said = [*({"content": text} for text in texts), *more]
    messages = [{"id": str(at), **about, **each} for at, each in enumerate(said)]
    place = {"guild": {"id": "1", "name": "Hive"}, "channel": {"id": "7", "name": "bees"}}
    return {"Hive - bees [7].json": {**place, "messages": messages}}


def mojibake(text):
    return text.encode().decode("latin-1")


def messenger_part(texts, start=0):
    messages = [
        {"sender_name": "Max", "timestamp_ms": UNIX * 1000 + at, "content": mojibake(text)}
        for at, text in enumerate(texts, start)
    ]
    people = [{"name": mojibake("Zoë")}, {"name": "Max"}]
    about = {"title": mojibake("Zoë"), "thread_path": "inbox/zoe_1"}
    return {"participants": people, "messages": messages[::-1], **about}


def messenger(texts):
    return {"messages/inbox/zoe_1/message_1.json": messenger_part(texts)}


def messenger_encrypted(texts):
    about = {"senderName": "Max", "type": "text", "timestamp": UNIX * 1000, "media": []}
    chat = {"participants": ["Max", "Zoë"], "threadName": "Zoë_3"}
    return {"Zoë_3.json": {**chat, "messages": [{"text": text, **about} for text in texts]}}


def database(**tables):
    """The bytes of an SQLite file with these rows."""
    with closing(sqlite3.connect(":memory:")) as db:
        for table, rows in tables.items():
            names = list({name: None for row in rows for name in row})
            db.execute(f"CREATE TABLE {table} ({', '.join(names)})")
            values = [[row.get(name) for name in names] for row in rows]
            db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(names))})", values)
        db.commit()
        return db.serialize()


def hermes_store(*messages, sessions=()):
    about = {"session_id": "s1", "role": "user", "timestamp": UNIX, "active": 1, "compacted": 0}
    rows = [{"id": at, **about, **each} for at, each in enumerate(messages)]
    first = {"id": "s1", "source": "cli", "started_at": UNIX, "title": "Bees"}
    return database(sessions=[first, *sessions], messages=rows)


def hermes(texts):
    return {".hermes/state.db": hermes_store(*({"content": text} for text in texts))}


def hermes_transcript(texts):
    said = ({"role": "user", "content": text, "timestamp": ISO} for text in texts)
    return {"s1.jsonl": lines({"role": "session_meta", "tools": []}, *said)}


def openclaw_events(session, *messages):
    """A text stands for a message of the user's."""
    events = [{"type": "session", "version": 3, "id": session, "timestamp": ISO}]
    for at, each in enumerate(messages):
        message = each if isinstance(each, dict) else {"role": "user", "content": each}
        about = {"id": f"m{at}", "parentId": f"m{at - 1}" if at else None, "timestamp": ISO}
        events.append({"type": "message", **about, "message": message})
    return events


def openclaw_store(sessions, **tables):
    """Every other event is compressed, as the long ones are."""
    windows, rows = [], []
    for key, events in sessions.items():
        windows.append({"session_id": events[0]["id"], "session_key": key, "created_at": UNIX})
        for at, text in enumerate(map(json.dumps, events)):
            packed = zstandard.compress(text.encode()) if at % 2 else None
            row = {"event_json": None if packed else text, "event_zstd": packed}
            rows.append({"session_id": events[0]["id"], "seq": at, **row})
    return database(session_windows=windows, transcript_events=rows, **tables)


OPENCLAW_STORE = "agents/main/agent/openclaw-agent.sqlite"


def openclaw(texts):
    return {OPENCLAW_STORE: openclaw_store({"agent:main:main": openclaw_events("s1", *texts)})}


def openclaw_transcript(texts):
    return {"s1.jsonl": lines(*openclaw_events("s1", *texts))}


ALL = [
    *(chatgpt, claude, claude_code, openai, own, telegram, telegram_html),
    *(whatsapp_android, whatsapp_ios, gemini, gemini_html, codex, slack),
    *(discord_package, discord_csv, discord_exporter, messenger, messenger_encrypted),
    *(hermes, hermes_transcript, openclaw, openclaw_transcript),
]
