"""Discord's gateway and REST API on loopback, written from discord.py's types and Discord's limits.

What it gives is checked against those types. What it is given, it refuses as Discord would.
"""

import ast
import json
import re
import time
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import discord
from aiohttp import web
from discord.utils import time_snowflake
from loop_thread import LoopThread

TOKEN = "MTAw.loopback.secret"
BOT, OWNER, STRANGER = "100", "200", "300"
GUILD, GROUP, OTHER_GROUP = "400", "410", "420"
NAMES = {BOT: "ever", OWNER: "olga", STRANGER: "sam"}
DIRECT = {OWNER: "201", STRANGER: "301"}
GUILD_MESSAGES, DIRECT_MESSAGES, PRIVILEGED = 1 << 9, 1 << 12, 1 << 1 | 1 << 8 | 1 << 15
SUPPRESS_EMBEDS, SILENT, VOICE = 1 << 2, 1 << 12, 1 << 13
SEND_FIELDS = {"content", "nonce", "enforce_nonce", "tts", "flags", "allowed_mentions"}
SEND_FIELDS |= {"components", "attachments"}
PER_WINDOW = 5


class Refusal(Exception):
    def __init__(self, status, code, text, **more):
        self.status, self.body = status, {"code": code, "message": text, **more}


@cache
def fields_of(kind):
    """Whether each field of a type is required. The types cannot be imported, for their cycles."""
    module, _, name = kind.partition(".")
    tree = ast.parse((Path(discord.__file__).parent / "types" / f"{module}.py").read_text("utf-8"))
    classes = {each.name: each for each in tree.body if isinstance(each, ast.ClassDef)}
    found, is_total = {}, not classes[name].keywords
    for base in classes[name].bases:
        found |= fields_of(f"{module}.{base.id}") if base.id in classes else {}
    for field in classes[name].body:
        found[field.target.id] = is_total and "NotRequired" not in ast.unparse(field.annotation)
    return found


def typed(kind, /, **fields):
    """The payload, if it has what the type requires and nothing else."""
    required = {name for name, is_required in fields_of(kind).items() if is_required}
    assert required <= fields.keys() <= fields_of(kind).keys(), fields.keys() ^ required
    return fields


def user_of(id_):
    names = {"username": NAMES[id_], "global_name": NAMES[id_].title(), "discriminator": "0"}
    return typed("user.User", id=id_, avatar=None, bot=id_ == BOT, **names)


class DiscordApi:
    """`chaos()` may give a request's fault: "drop before", "drop after", "gateway" or "flood"."""

    def __init__(self, window=0.05):
        self.messages, self.files, self.earlier = {}, {}, {}
        self.pinged, self.callbacks, self.violations = [], [], []
        self.chaos, self.window, self.histories_read = lambda: None, window, 0
        self._last_id, self._nonces, self._buckets = 0, {}, {}
        self._socket, self._session, self._log, self._intents = None, None, [], 0
        app = web.Application(client_max_size=11 * 2**20)
        app.router.add_route("*", "/api/v10/{path:.*}", self._request)
        app.router.add_get("/cdn/{id}", self._download)
        app.router.add_get("/", self._gateway)
        self.thread = LoopThread()
        self.host = self.thread.serve(app)
        self.url, self._gateway_url = f"{self.host}/api/v10", self.host.replace("http", "ws")

    # What people do in the app.

    def write(self, text, by=OWNER, channel=None, files=(), **more):
        return self.thread.run(self._create(channel or DIRECT[by], by, text, files, **more))

    def edit(self, written, text):
        written |= {"content": text, "edited_timestamp": datetime.now(UTC).isoformat()}
        self.thread.run(self._publish("MESSAGE_UPDATE", written))

    def press(self, card, label, by=OWNER):
        buttons = {b["label"]: b["custom_id"] for r in card["components"] for b in r["components"]}
        press = typed(
            "interactions.MessageComponentInteraction",
            id=self._new_id(),
            application_id=BOT,
            type=3,
            token="press-token",
            version=1,
            attachment_size_limit=10 * 2**20,
            authorizing_integration_owners={},
            channel={"id": card["channel_id"], "type": 1, "recipients": [user_of(by)]},
            data={"custom_id": buttons[label], "component_type": 2},
        )
        self.thread.run(
            self._dispatch("INTERACTION_CREATE", press | {"message": card, "user": user_of(by)})
        )

    def cut_gateway(self, *, resumable):
        """Ask the bot to connect again. Only a resumed session replays what it missed."""

        async def cut():
            socket, self._socket = self._socket, None
            self._session = self._session if resumable else None
            await socket.send_json({"op": 7, "d": None})

        self.thread.run(cut())

    def sent(self):
        return [each for each in list(self.messages.values()) if each["author"]["id"] == BOT]

    def _new_id(self):
        self._last_id = max(self._last_id + 1, time_snowflake(datetime.now(UTC), high=True))
        return str(self._last_id)

    async def _create(self, channel, by, text, files, message_snapshots=(), **more):
        named = set(re.findall(r"<@!?(\d+)>", text)) & NAMES.keys()
        made = typed(
            "message.Message",
            **{
                "id": self._new_id(),
                "channel_id": channel,
                "author": user_of(by),
                "content": text,
                "timestamp": datetime.now(UTC).isoformat(),
                "edited_timestamp": None,
                "mentions": [user_of(each) for each in named],
                "attachments": [self._keep(*each) for each in files],
                "type": 0,
                **dict.fromkeys(["tts", "mention_everyone", "pinned"], False),
                **{"mention_roles": [], "embeds": []},
                **more,
            },
        )
        if message_snapshots:  # The library reads them, but its type lacks them.
            whole = {
                k: made[k] for k in ("type", "timestamp", "edited_timestamp", "embeds", "mentions")
            }
            made["message_snapshots"] = [
                {"message": whole | x["message"]} for x in message_snapshots
            ]
        self.messages[made["id"]], self.earlier[made["id"]] = made, []
        await self._publish("MESSAGE_CREATE", made)
        return made

    def _keep(self, name, data):
        self.files[id_ := self._new_id()] = name, data
        url = f"{self.host}/cdn/{id_}"
        kind = "audio/ogg" if name.endswith(".ogg") else "text/plain"
        fields = {"filename": name, "size": len(data), "content_type": kind}
        return typed("message.Attachment", id=id_, url=url, proxy_url=url, **fields)

    def _for_bot(self, shown):
        """Without the privileged intent, a server's message is empty unless it names the bot."""
        people = [shown["author"], *shown["mentions"]]
        if shown["channel_id"] in DIRECT.values() or any(each["id"] == BOT for each in people):
            return dict(shown)
        return shown | {"content": "", "attachments": []}

    async def _publish(self, event, shown):
        is_direct = shown["channel_id"] in DIRECT.values()
        if self._intents & (DIRECT_MESSAGES if is_direct else GUILD_MESSAGES):
            await self._dispatch(
                event, self._for_bot(shown) | ({} if is_direct else {"guild_id": GUILD})
            )

    async def _dispatch(self, event, data):
        self._log.append(json.dumps({"op": 0, "t": event, "s": len(self._log) + 1, "d": data}))
        if self._socket is not None and not self._socket.closed:
            try:
                await self._socket.send_str(self._log[-1])
            except ConnectionError:
                self._socket = None

    async def _gateway(self, request):
        assert (request.query["v"], request.query["encoding"]) == ("10", "json")
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 41_250}})
        async for frame in socket:
            op, data = frame.json()["op"], frame.json()["d"]
            if op == 1:
                await socket.send_json({"op": 11})
            elif op not in (2, 6) or data["token"] != TOKEN:
                await socket.close(code=4004 if op in (2, 6) else 4001)
            elif op == 2 and data["intents"] & PRIVILEGED:
                await socket.close(code=4014)
            elif op == 2:
                self._socket, self._session = socket, self._new_id()
                self._log, self._intents = [], data["intents"]
                ready = {"v": 10, "user": user_of(BOT), "guilds": [], "session_id": self._session}
                await self._dispatch("READY", ready | {"resume_gateway_url": self._gateway_url})
            elif data["session_id"] != self._session:
                await socket.send_json({"op": 9, "d": False})
            else:
                for missed in self._log[data["seq"] :]:
                    await socket.send_str(missed)
                self._socket = socket
                await self._dispatch("RESUMED", {})
        return socket

    async def _download(self, request):
        return web.Response(body=self.files[request.match_info["id"]][1])

    async def _request(self, request):
        fault, headers, status = self.chaos(), {"Via": "1.1 google"}, 200
        try:
            if not request.headers["User-Agent"].startswith("DiscordBot ("):
                raise Refusal(403, 40333, "Cloudflare is blocking your request")
            if request.headers.get("Authorization") != f"Bot {TOKEN}":
                raise Refusal(401, 0, "401: Unauthorized")
            if fault == "flood":
                raise Refusal(429, 0, "You are being rate limited.", retry_after=0.1)
            result = None if fault == "drop before" else await self._answer(request, headers)
        except Refusal as refusal:
            result, status = refusal.body, refusal.status
            if status == 400:
                self.violations.append(result)
        if fault == "gateway":
            return web.Response(status=503, text="upstream connect error")
        if fault in ("drop before", "drop after") and request.transport:
            request.transport.abort()
        if result is None:
            return web.Response(status=204, headers=headers)
        # The library reads JSON only under exactly this type.
        headers["Content-Type"] = "application/json"
        return web.Response(status=status, body=json.dumps(result).encode(), headers=headers)

    async def _answer(self, request, headers):
        match request.method, *request.match_info["path"].split("/"):
            case "GET", "users", "@me":
                return user_of(BOT)
            case "GET", "oauth2", "applications", "@me":
                texts = dict.fromkeys(["name", "verify_key", "summary", "description"], "")
                flags = {"bot_public": False, "bot_require_code_grant": False, "flags": 0}
                return typed(
                    "appinfo.AppInfo", id=BOT, icon=None, owner=user_of(OWNER), **texts, **flags
                )
            case "GET", "gateway", "bot":
                return {"url": self._gateway_url, "shards": 1, "session_start_limit": {}}
            case "POST", "users", "@me", "channels":
                return {"id": DIRECT[str((await request.json())["recipient_id"])], "type": 1}
            case "POST", "interactions", _, "press-token", "callback":
                return self.callbacks.append(await request.json())
            case _, "channels", id_, *_ if id_ not in (GROUP, OTHER_GROUP, *DIRECT.values()):
                raise Refusal(404, 10003, "Unknown Channel")
            case "GET", "channels", id_:
                return {"id": id_, "type": 0, "guild_id": GUILD, "name": "family"}
            case "POST", "channels", _, "typing":
                return None
            case "GET", "channels", id_, "messages":
                after, self.histories_read = int(request.query["after"]), self.histories_read + 1
                found = [
                    m
                    for m in self.messages.values()
                    if m["channel_id"] == id_ and int(m["id"]) > after
                ]
                return [self._for_bot(m) for m in found[: min(int(request.query["limit"]), 100)]][
                    ::-1
                ]
            case "POST", "channels", id_, "messages":
                self._count(id_, headers)
                return await self._send(id_, request)
            case "PATCH", "channels", id_, "messages", number if number in self.messages:
                edited, fields = self.messages[number], self._checked(await request.json())
                if (edited["channel_id"], edited["author"]["id"]) != (id_, BOT):
                    raise Refusal(403, 50005, "Cannot edit a message authored by another user")
                self.earlier[number].append(edited["content"])
                edited |= {k: fields[k] for k in ("content", "components", "flags") if k in fields}
                return edited
        raise Refusal(404, 0, "404: Not Found")

    def _count(self, channel, headers):
        now = time.monotonic()
        used, until = self._buckets.get(channel, (0, 0))
        used, until = (used + 1, until) if now < until else (1, now + self.window)
        if used > PER_WINDOW:
            raise Refusal(429, 0, "You are being rate limited.", retry_after=until - now)
        self._buckets[channel] = used, until
        limits = {"Limit": PER_WINDOW, "Remaining": PER_WINDOW - used, "Reset-After": until - now}
        headers |= {f"X-RateLimit-{name}": str(value) for name, value in limits.items()}

    async def _send(self, channel, request):
        files = []
        if request.content_type == "multipart/form-data":
            form = await request.post()
            fields = json.loads(form["payload_json"])
            files = [(each.filename, each.file.read()) for k, each in form.items() if "files" in k]
        else:
            fields = await request.json()
        text = self._checked(fields).get("content") or ""
        if not (text.strip() or files):
            raise Refusal(400, 50006, "Cannot send an empty message")
        if fields.get("enforce_nonce") and fields["nonce"] in self._nonces:
            return self._nonces[fields["nonce"]]
        more = {"components": fields.get("components", []), "flags": fields.get("flags", 0)}
        self._nonces[fields.get("nonce")] = made = await self._create(
            channel, BOT, text, files, **more
        )
        return made

    def _checked(self, fields):
        text, rows = fields.get("content") or "", fields.get("components", [])
        buttons = [button for row in rows for button in row["components"]]
        if (
            fields.keys() - SEND_FIELDS
            or len(text) > 2000
            or len(fields.get("nonce", "")) > 25
            or len(rows) > 5
            or any(len(row["components"]) > 5 for row in rows)
            or any(len(b["label"]) > 80 or len(b["custom_id"]) > 100 for b in buttons)
        ):
            raise Refusal(400, 50035, f"Invalid Form Body: {sorted(fields)}")
        if fields.get("allowed_mentions") != {"parse": []}:
            self.pinged += re.findall(r"@everyone|@here|<@[!&]?\d+>", text)
        return fields
