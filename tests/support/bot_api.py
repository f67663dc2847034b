"""A Bot API server on loopback. It keeps Telegram's documented limits, and gives its errors."""

import asyncio
import json
import re
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from itertools import count

from aiohttp import ClientSession, web
from helpers import eventually

TOKEN = "7000:loopback-secret"
BOT = {"id": 7000, "is_bot": True, "first_name": "Everthread", "username": "ever_bot"}
OWNER, STRANGER, GROUP, FORUM = 5_000_000_001, 42, -1001, -1002
NAMES = {OWNER: "Olga", STRANGER: "Sam"}
SENDS = ("sendMessage", "sendPhoto", "sendDocument", "sendVoice")


class Refusal(Exception):
    def __init__(self, code, description, **parameters):
        self.body = {"ok": False, "error_code": code, "description": description}
        self.body |= {"parameters": parameters} if parameters else {}


def flood(seconds=1):
    return Refusal(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)


def bad(why):
    return Refusal(400, f"Bad Request: {why}")


@dataclass
class Sent:
    id: int
    chat: int
    topic: int | None
    text: str = ""
    entities: list = field(default_factory=list)
    buttons: dict = field(default_factory=dict)
    file: tuple | None = None  # (method, name, bytes)
    earlier: list = field(default_factory=list)  # its texts before each edit
    options: dict = field(default_factory=dict)


def units(text):
    return len(text.encode("utf-16-le")) // 2


class BotApi:
    """`faults[method]` holds what befalls its next calls, and `chaos(method)` any other.

    A fault is a Refusal, "drop before", "drop after", "gateway", an Event to hold the answer back
    until, or None. `pace` scales the rate limits: 1 is a message a second, and 20 a minute in a
    group.
    """

    def __init__(self, pace=0.0, tls=None):
        self.pace, self.sent, self.calls, self.violations = pace, [], [], []
        self.faults, self.chaos = defaultdict(deque), lambda method: None
        self.updates, self.files, self.webhook, self.blocked = [], {}, None, set()
        self.upgraded = {}
        self.topics = {FORUM: {7, 8}}
        self._ids, self._update_ids, self._polls = count(1), count(900), 0
        self._times, self._barred = defaultdict(list), {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start(tls))

    # What people do in the app.

    def write(self, text=None, *, user=OWNER, chat=None, topic=None, **more):
        chat = chat or user
        kind = {"type": "private"} if chat > 0 else {"type": "supergroup", "title": "Family"}
        message = {"message_id": next(self._ids), "date": int(time.time()), "from": _user(user)}
        message["chat"] = {"id": chat, **kind}
        if topic:
            created = {"forum_topic_created": {"name": f"Trip {topic}", "icon_color": 1}}
            message["reply_to_message"] = {**message, "message_id": topic, **created}
            message |= {"message_thread_id": topic, "is_topic_message": True}
        message |= {"text": text, **more} if text else more
        self.push(message=message)
        return message

    def edit(self, message, text):
        self.push(edited_message={**message, "text": text, "edit_date": int(time.time())})

    def upgrade(self, group, supergroup, announced=True):
        self.upgraded[group] = supergroup
        if announced:
            self.write(chat=group, migrate_to_chat_id=supergroup)
            self.write(chat=supergroup, migrate_from_chat_id=group)

    def press(self, card, label, user=OWNER, data=None):
        query = {"id": str(next(self._ids)), "from": _user(user), "chat_instance": "1"}
        query |= {"message": self.as_message(card), "data": data or card.buttons[label]}
        self.push(callback_query=query)

    def file(self, data, **fields):
        self.files[name := f"file{len(self.files)}"] = data
        return {"file_id": name, "file_unique_id": name, "file_size": len(data), **fields}

    def push(self, **update):
        self.updates.append({"update_id": next(self._update_ids), **update})

    def as_message(self, sent):
        chat = {"id": sent.chat, "type": "private" if sent.chat > 0 else "supergroup"}
        return {"message_id": sent.id, "date": 1, "chat": chat, "from": BOT, "text": sent.text}

    # What they see.

    def texts(self, chat=OWNER):
        return [each.text for each in self.sent if each.chat == chat]

    def shown(self, words):
        """Waits for the newest message that holds the words."""
        return eventually(lambda: [each for each in self.sent if words in each.text])[-1]

    def called(self, method):
        return [fields for name, fields in self.calls if name == method]

    def deliver_to_webhook(self, secret=None):
        """Posts the oldest update, and gives the status."""

        async def post():
            headers = {"X-Telegram-Bot-Api-Secret-Token": secret or self.webhook["secret_token"]}
            async with ClientSession(headers=headers) as session:
                answer = await session.post(self.webhook["url"], json=self.updates[0])
                return answer.status

        return self._run(post())

    def stop(self):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self, tls):
        app = web.Application(client_max_size=50 * 2**20)
        app.router.add_post("/bot{token}/{method}", self._request)
        app.router.add_get(f"/file/bot{TOKEN}/{{path}}", self._download)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _download(self, request):
        return web.Response(body=self.files[request.match_info["path"]])

    async def _request(self, request):
        method, fields = request.match_info["method"], dict(await request.post())
        self.calls.append((method, fields))
        fault = self.faults[method].popleft() if self.faults[method] else self.chaos(method)
        try:
            if request.match_info["token"] != TOKEN:
                raise Refusal(401, "Unauthorized")
            if isinstance(fault, Refusal):
                if fault.body["error_code"] == 429 and "chat_id" in fields:
                    wait = fault.body["parameters"]["retry_after"]
                    self._barred[int(fields["chat_id"])] = time.monotonic() + wait
                raise fault
            result = None if fault == "drop before" else await self._answer(method, fields)
        except Refusal as refusal:
            return web.json_response(refusal.body, status=refusal.body["error_code"])
        while isinstance(fault, threading.Event) and not fault.is_set():
            await asyncio.sleep(0.02)
        if fault == "gateway":
            return web.Response(status=504, text="<html>Gateway Time-out</html>")
        if fault in ("drop before", "drop after") and request.transport:
            request.transport.abort()
        return web.json_response({"ok": True, "result": result})

    async def _answer(self, method, fields):
        if method in SENDS:
            return self._send(method, fields)
        match method:
            case "getUpdates":
                return await self._poll(fields)
            case "editMessageText":
                return self._edit(fields)
            case "getMe":
                return BOT
            case "getFile":
                if len(self.files[name := fields["file_id"]]) > 20 * 2**20:
                    raise bad("file is too big")
                return {"file_id": name, "file_unique_id": name, "file_path": name}
            case "setWebhook" | "deleteWebhook":
                self.webhook = fields if method == "setWebhook" else None
                return True
            case "sendChatAction" | "answerCallbackQuery" | "setMyCommands":
                return True
        raise Refusal(404, "Not Found")

    async def _poll(self, fields):
        if self.webhook:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        self._polls = mine = self._polls + 1
        while self.updates and self.updates[0]["update_id"] < int(fields.get("offset", 0)):
            self.updates.pop(0)
        deadline = time.monotonic() + int(fields.get("timeout", 0))
        while not self.updates and time.monotonic() < deadline:
            if self._polls != mine:
                raise Refusal(409, "Conflict: terminated by other getUpdates request")
            await asyncio.sleep(0.01)
        return self.updates[:100]

    def _send(self, method, fields):
        chat, topic = self._admit(fields), int(fields.get("message_thread_id", 0)) or None
        if topic and topic not in self.topics.get(chat, ()):
            raise bad("message thread not found")
        sent = Sent(next(self._ids), chat, topic, options=fields)
        if method == "sendMessage":
            sent.text, sent.entities, sent.buttons = _content(fields)
        else:
            kind = method.removeprefix("send").lower()
            upload = fields[fields[kind].removeprefix("attach://")]
            sent.file = (method, upload.filename, data := upload.file.read())
            if not data:
                raise bad("file must be non-empty")
            if kind == "photo" and not data.startswith((b"\x89PNG", b"\xff\xd8", b"RIFF")):
                raise bad("IMAGE_PROCESS_FAILED")
            if kind == "voice" and not (data.startswith(b"OggS") and b"OpusHead" in data[:64]):
                raise bad("the voice note is not Opus in Ogg")
        self.sent.append(sent)
        return self.as_message(sent)

    def _edit(self, fields):
        where = (self._admit(fields), int(fields["message_id"]))
        if not (sent := next((each for each in self.sent if (each.chat, each.id) == where), None)):
            raise bad("message to edit not found")
        if (content := _content(fields)) == (sent.text, sent.entities, sent.buttons):
            raise bad("message is not modified")
        sent.earlier.append(sent.text)
        sent.text, sent.entities, sent.buttons = content
        return self.as_message(sent)

    def _admit(self, fields):
        chat, now = int(fields["chat_id"]), time.monotonic()
        if chat in self.blocked:
            raise Refusal(403, "Forbidden: bot was blocked by the user")
        if chat in self.upgraded:
            why = "Bad Request: group chat was upgraded to a supergroup chat"
            raise Refusal(400, why, migrate_to_chat_id=self.upgraded[chat])
        times = self._times[chat]
        too_often = times and now - times[-1] < self.pace
        too_many = chat < 0 and len(times) >= 20 and now - times[-20] < 60 * self.pace
        if too_often or too_many or now < self._barred.get(chat, 0):
            self.violations.append(fields)
            raise flood()
        times.append(now)
        return chat


def _user(user_id):
    return {"id": user_id, "is_bot": False, "first_name": NAMES.get(user_id, "Kim")}


def _content(fields):
    text, entities = fields.get("text", ""), json.loads(fields.get("entities", "[]"))
    if not text.strip():
        raise bad("message text is empty")
    if units(text) > 4096:
        raise bad("message is too long")
    for entity in entities:
        if not 0 <= entity["offset"] < entity["offset"] + entity["length"] <= units(text):
            raise bad("can't parse entities: entity ends after the end of the text")
        for edge in (entity["offset"], entity["offset"] + entity["length"]):
            if 0xDC <= int.from_bytes(text.encode("utf-16-be")[2 * edge :][:1]) <= 0xDF:
                raise bad("entity begins or ends in a middle of a UTF-16 symbol")
        if "url" in entity and not re.match(r"tg://|https?://[^/\s]+\.[^/\s]", entity["url"]):
            raise bad(f"entity URL '{entity['url']}' is invalid: Wrong HTTP URL")
    if sum(len(entity.get("url", "").encode()) for entity in entities) > 9500:
        raise bad("ENTITIES_TOO_LONG")
    rows = json.loads(fields.get("reply_markup", "{}")).get("inline_keyboard", ())
    buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
    if any(len(data.encode()) > 64 for data in buttons.values()):
        raise bad("BUTTON_DATA_INVALID")
    # Blank ends are trimmed, though not inside an entity, and entities past the 100th are lost.
    blank = min([len(text) - len(text.lstrip(" \n")), *(each["offset"] for each in entities)])
    kept = [each | {"offset": each["offset"] - blank} for each in entities[:100]]
    return text[blank:].rstrip(" \n"), kept, buttons
