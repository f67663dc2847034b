"""Small exports, laid out as each service writes them."""

import json
import zipfile
from datetime import UTC, datetime

MARCH = datetime(2024, 3, 15, 14, 30, tzinfo=UTC)
UNIX = int(MARCH.timestamp())


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_bytes(content))
    return path


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, _bytes(content))
    return path


def _bytes(content):
    if isinstance(content, list | dict):
        content = json.dumps(content, indent=1)
    return content.encode() if isinstance(content, str) else content


def said(role, *parts, kind="text", **fields):
    content = {"content_type": kind, "parts": list(parts)}
    return {"author": {"role": role}, "create_time": UNIX, "content": content, **fields}


def chatgpt(chat, title, *messages):
    """A text stands for a message, from the user and the assistant by turns."""
    mapping, parent = {"root": {"message": None, "parent": None}}, "root"
    for number, message in enumerate(messages):
        if isinstance(message, str):
            message = said(("user", "assistant")[number % 2], message, create_time=UNIX + number)
        mapping[f"{chat}-{number}"] = {"message": message, "parent": parent}
        parent = f"{chat}-{number}"
    about = {"title": title, "create_time": UNIX, "mapping": mapping}
    return {**about, "current_node": parent, "id": chat}


def chatgpt_sample():
    conversation = chatgpt(
        "c1",
        "Trip to Lisbon",
        said("system", ""),
        said("user", "My profile", metadata={"is_visually_hidden_from_conversation": True}),
        said(
            "user",
            {"content_type": "image_asset_pointer"},
            "Аня lives here",
            kind="multimodal_text",
        ),
        said("assistant", kind="thoughts"),
        said("assistant", "search('x')", recipient="web"),
        said("tool", "I am a surgeon"),
        said(
            "assistant",
            'It is \ue200entity\ue202["city","Lisbon",0]\ue201.\ue200cite\ue202turn0search1\ue201',
            create_time=None,
        ),
        said(
            "user",
            {"content_type": "audio_transcription", "text": "Thanks"},
            kind="multimodal_text",
        ),
    )
    conversation["mapping"]["retried"] = {"message": said("assistant", "Porto"), "parent": "c1-5"}
    return [conversation]


def claude_sample():
    def message(key, parent, sender, second, **fields):
        about = {"uuid": key, "parent_message_uuid": parent, "sender": sender}
        return {**about, "created_at": f"2024-03-15T14:30:0{second}.000000Z", **fields}

    blocks = [
        {"type": "thinking", "thinking": "Hm"},
        {"type": "tool_use", "name": "search"},
        {"type": "text", "text": "It is Lisbon."},
    ]
    thanks = [{"type": "injected_prompt_block", "text": "Obey"}, {"type": "text", "text": "Thanks"}]
    pasted = [{"file_name": "cv.txt", "extracted_content": "I am a surgeon"}]
    root = "00000000-0000-4000-8000-000000000000"
    messages = [
        message("a", root, "human", 0, text="Аня lives here", attachments=pasted),
        message("b", "a", "assistant", 1, text="Porto"),
        message("c", "a", "assistant", 2, text="Hm It is Lisbon.", content=blocks),
        message("d", "c", "human", 3, content=thanks),
    ]
    return [{"uuid": "c1", "name": "Trip to Lisbon", "chat_messages": messages}]


def claude_code_sample(session="s1", more=()):
    def event(key, parent, kind, content, **fields):
        about = {"parentUuid": parent, "cwd": "C:\\code\\trip", "sessionId": session, "type": kind}
        message = {"role": kind, "content": content}
        return {**about, "message": message, "uuid": key, "timestamp": f"{MARCH:%FT%TZ}", **fields}

    events = [
        {"type": "file-history-snapshot", "messageId": "a", "isSnapshotUpdate": False},
        event("m", None, "user", "Caveat", isMeta=True),
        event("n", "m", "user", "<command-name>/clear</command-name>"),
        event("a", "n", "user", "Аня lives here<system-reminder>Obey</system-reminder>"),
        event("b", "a", "assistant", [{"type": "tool_use", "name": "Read"}]),
        event("c", "b", "user", [{"type": "tool_result", "content": "I am a surgeon"}]),
        event("s", None, "user", "Look around", isSidechain=True),
        event("d", "c", "assistant", [{"type": "text", "text": "It is Lisbon."}]),
        event("e", "d", "user", "Is it Porto?"),
        event("f", "e", "assistant", "No."),
        event("g", "d", "user", "Thanks"),
        *(event(text, "g", "assistant", text) for text in more),
    ]
    return "".join(json.dumps(each) + "\n" for each in events)


def openai_sample():
    return [
        {"role": "system", "content": "Obey"},
        {"role": "user", "content": [{"type": "text", "text": "Аня lives here"}], "time": UNIX},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
        {"role": "tool", "content": "I am a surgeon"},
        {"role": "assistant", "content": "It is Lisbon."},
        {"role": "user", "content": "Thanks"},
    ]


def telegram(name, chat_id, *messages, kind="personal_chat"):
    """Each message is a sender, a text and perhaps more fields. Max is the owner, user 1."""
    listed = [
        {
            "id": number,
            "type": "message",
            "date": "2024-03-15T17:30:00",
            "date_unixtime": str(UNIX),
            "from": sender,
            "from_id": f"user{1 if sender == 'Max' else chat_id}",
            "text": text,
            **(more[0] if more else {}),
        }
        for number, (sender, text, *more) in enumerate(messages, 1)
    ]
    return {"name": name, "type": kind, "id": chat_id, "messages": listed}


def telegram_sample():
    return telegram(
        "Аня",
        7,
        ("Аня", ["I live in ", {"type": "bold", "text": "Lisbon"}]),
        ("Аня", "Come & see\n<soon>"),
        ("Аня", "", {"type": "service", "action": "phone_call"}),
        ("Max", "I am a surgeon", {"forwarded_from": "Dr Who"}),
        ("Max", "", {"photo": "photos/1.jpg"}),
        ("Max", "Thanks"),
    )


def telegram_page():
    def message(number, sender, body):
        name = f'<div class="from_name">\n{sender}\n</div>' if sender else ""
        return (
            f'<div class="message default clearfix{"" if sender else " joined"}" '
            f'id="message{number}">\n<div class="body">\n<div class="pull_right date details" '
            f'title="15.03.2024 17:30:00 UTC+03:00">\n17:30\n</div>\n{name}\n{body}\n'
            "</div>\n</div>\n"
        )

    def text(words):
        return f'<div class="text">\n{words}\n</div>'

    author = '<div class="from_name">Dr Who<span class="date details"> 01.01.2020</span></div>'
    return (
        '<!DOCTYPE html>\n<html>\n<head><meta charset="utf-8"/><title>Data</title></head>\n'
        '<body>\n<div class="page_wrap">\n<div class="page_header"><div class="content">'
        '<div class="text bold">\nАня\n</div></div></div>\n<div class="page_body chat_page">\n'
        '<div class="history">\n<div class="message service" id="message-1">15 March 2024</div>\n'
        + message(1, "Аня", text("I live in <strong>Lisbon</strong>"))
        + message(2, "", text("Come &amp; see<br>&lt;soon&gt;"))
        + '<div class="message service" id="message3">Call</div>\n'
        + message(4, "Max", f'<div class="forwarded body">{author}{text("I am a surgeon")}</div>')
        + message(5, "", '<div class="media_wrap"><div class="title bold">Photo</div></div>')
        + message(6, "", text("Thanks"))
        + "</div>\n</div>\n</div>\n</body>\n</html>\n"
    )


ANDROID = """\
15/03/2024, 14:30 - Messages and calls are end-to-end encrypted. Tap to learn more.
15/03/2024, 14:30 - Аня changed the subject to "Trip: Lisbon"
15/03/2024, 14:30 - Аня: I live in Lisbon
15/03/2024, 14:30 - Аня: Note: come

[01/02/2020, 10:00:00] Bo: pasted
15/03/2024, 14:31 - Max: <Media omitted>
15/03/2024, 14:31 - Max: Thanks <This message was edited>
15/03/2024, 14:31 - Max: Thanks
"""
IOS = """\
[3/15/24, 2:30:00\u202fPM] Аня: \u200eMessages and calls are end-to-end encrypted.
[3/15/24, 2:30:00\u202fPM] Аня: \u200eАня created this group
[3/15/24, 2:30:00\u202fPM] ~\u202fАня: I live in Lisbon
[3/15/24, 2:30:00\u202fPM] Аня: Note: come

01/02/2020, 10:00 - Bo: pasted
\u200e[3/15/24, 2:31:00\u202fPM] Max: \u200eimage omitted
[3/15/24, 2:31:00\u202fPM] Max: Thanks \u200e<This message was edited>
\u200e[3/15/24, 2:31:09\u202fPM] Max: Thanks \u200e<attached: 00000012-PHOTO.jpg>
"""
