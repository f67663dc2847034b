"""Matrix, for the contract suite: people in encrypted rooms of a real Synapse.

The bot reaches the server through a relay, which fails requests when it is told to.
"""

import asyncio
import io
import secrets
import threading
from contextlib import contextmanager

import nio
import peewee
from aiohttp import ClientSession, web
from channel_driver import GROUP, OWNER, STRANGER, Driver, Seen
from helpers import eventually
from loop_thread import LoopThread
from nio.crypto.attachments import decrypt_attachment
from nio.store import SqliteMemoryStore
from synapse_server import NAME
from yarl import URL

PASSWORD = "correct horse"
ENCRYPTION = nio.EnableEncryptionBuilder().as_dict()
FAULTS = ["drop before", "drop after", "gateway", "flood", "error"]
_BINDING, _bind = threading.RLock(), peewee.Database.bind_ctx


@contextmanager
def _bind_alone(database, models):
    """nio binds its tables for the whole process, where the bot and the people have two threads."""
    with _BINDING, _bind(database, models) as bound:
        yield bound


class MatrixDriver(Driver):
    name = "matrix"

    def __init__(self, request):
        request.getfixturevalue("monkeypatch").setattr(peewee.Database, "bind_ctx", _bind_alone)
        self.url, self.thread = request.getfixturevalue("synapse"), LoopThread()
        self.rooms, self.people, self._syncs, self._suffix = {}, {}, [], secrets.token_hex(4)
        self.sealed = []
        """For each event of the bot's, whether it was encrypted."""
        self._seen, self._chance, self._is_synced = {}, None, False
        self.bot_id = f"@ever{self._suffix}:{NAME}"
        self.thread.run(self._start())
        for person in (OWNER, STRANGER):
            self.register(person)
        self.owner_id = self.people[OWNER].user_id
        self.new_room(GROUP, [STRANGER], name="Family")
        relay = web.Application(client_max_size=60 * 2**20)
        relay.router.add_route("*", "/{path:.*}", self._relay)
        self.settings = {
            "matrix__homeserver": self.thread.serve(relay),
            "matrix__user": self.bot_id,
            "matrix__password": PASSWORD,
            "matrix__group_ids": [self.rooms[GROUP]],
            "matrix__burst_seconds": 0,
        }

    def register(self, person):
        self.thread.run(self._register(person))
        return self.people[person].user_id

    def new_room(self, place, others=(), *, by=OWNER, encrypted=True, **options):
        state = [ENCRYPTION] if encrypted else []
        room = self.thread.run(self.people[by].room_create(initial_state=state, **options))
        self.rooms[place] = room.room_id
        for person in others:
            self.invite(place, self.people[person].user_id, by)

    def invite(self, place, user_id, by=OWNER):
        """Waits until they have joined, and all who are there know it."""
        room_id = self.rooms[place]
        self.thread.run(self.people[by].room_invite(room_id, user_id))

        def has_joined(client):
            user = room_id in client.rooms and client.rooms[room_id].users.get(user_id)
            return user and not user.invited

        eventually(lambda: has_joined(self.people[by]))
        there = [
            c for c in self.people.values() if c.user_id in self.people[by].rooms[room_id].users
        ]
        eventually(lambda: all(map(has_joined, there)))

    def wait_for_bot(self):
        if OWNER in self.rooms:
            return
        eventually(lambda: self._is_synced)
        for person in (OWNER, STRANGER):
            self.new_room(person, by=person, is_direct=True)
            self.invite(person, self.bot_id, person)
        self.invite(GROUP, self.bot_id)

    def write(self, text, *, by=OWNER, place=None, mention=True, **more):
        content = {"msgtype": "m.text", "body": text, **more}
        if place not in (None, by) and mention and not text.startswith("/"):
            name = self.bot_id[1:].partition(":")[0]
            content |= {"body": f"{name}: {text}", "m.mentions": {"user_ids": [self.bot_id]}}
        return self.thread.run(self._send(by, place or by, content))

    def attach(self, name, data, *, text="", voice=False):
        upload = self.people[OWNER].upload(io.BytesIO(data), encrypt=True, filesize=len(data))
        answer, keys = self.thread.run(upload)
        more = {"msgtype": "m.audio", "org.matrix.msc3245.voice": {}} if voice else {}
        file = {"msgtype": "m.file", "filename": name, "file": keys | {"url": answer.content_uri}}
        self.write(text or name, **file | more)

    def seen(self):
        return list(self._seen.values())

    def misbehave(self, chance):
        self._chance = chance

    def close(self):
        self.thread.run(self._stop())
        self.thread.stop()

    async def _start(self):
        self._session = ClientSession(auto_decompress=False)
        bot = nio.AsyncClient(self.url)
        await bot.register(self.bot_id[1:].partition(":")[0], PASSWORD)
        await bot.logout()
        await bot.close()

    async def _stop(self):
        for task in self._syncs:
            task.cancel()
        await asyncio.wait(self._syncs)
        for closable in (*self.people.values(), self._session):
            await closable.close()

    async def _register(self, person):
        client = nio.AsyncClient(self.url, config=nio.AsyncClientConfig(store=SqliteMemoryStore))
        await client.register(f"{person}{self._suffix}", PASSWORD)
        await client.keys_upload()

        async def join(room, event):
            if event.state_key == client.user_id:
                await client.join(room.room_id)

        async def note(room, event):
            # What is in a room with the owner is noted once, as the owner sees it.
            if event.sender == self.bot_id and (person == OWNER or self.owner_id not in room.users):
                await self._note(client, room, event)

        client.add_event_callback(join, nio.InviteMemberEvent)
        client.add_event_callback(note, (nio.RoomMessage, nio.RoomEncryptedMedia, nio.MegolmEvent))
        self.people[person] = client
        syncing = client.sync_forever(30_000, {"room": {"timeline": {"limit": 1000}}})
        self._syncs.append(asyncio.create_task(syncing))

    async def _note(self, client, room, event):
        content = event.source["content"]
        self.sealed.append(event.decrypted)
        if "m.new_content" in content:
            seen = self._seen[content["m.relates_to"]["event_id"]]
            seen.earlier.append(seen.text)
            seen.text = content["m.new_content"]["body"]
            return
        place = next((k for k, id_ in self.rooms.items() if id_ == room.room_id), "new")
        seen = Seen(place, content.get("body", "(It cannot be decrypted.)"), raw=event.source)
        if file := content.get("file"):
            data = (await client.download(file["url"])).body
            data = decrypt_attachment(data, file["key"]["k"], file["hashes"]["sha256"], file["iv"])
            seen.text, seen.file = "", (seen.text, data)
        self._seen[event.event_id] = seen

    async def _send(self, person, place, content):
        client = self.people[person]
        if client.should_query_keys:
            await client.keys_query()
        sent = await client.room_send(
            self.rooms[place], "m.room.message", content, ignore_unverified_devices=True
        )
        return sent.event_id

    async def _relay(self, request):
        chance = self._chance
        fault = chance and chance.random() < 0.08 and chance.choice(FAULTS)
        if fault == "flood":
            body = {"errcode": "M_LIMIT_EXCEEDED", "error": "Slow down", "retry_after_ms": 100}
            return web.json_response(body, status=429)
        if fault == "error":
            return web.json_response({"errcode": "M_UNKNOWN", "error": "Internal"}, status=500)
        response = web.Response(status=504, text="<html>Gateway Time-out</html>")
        if fault != "drop before":
            url, data = URL(self.url + request.raw_path, encoded=True), await request.read()
            headers = {
                k: v for k in ("Authorization", "Content-Type") if (v := request.headers.get(k))
            }
            async with self._session.request(
                request.method, url, data=data, headers=headers
            ) as answer:
                body = await answer.read()
            self._is_synced |= request.path.endswith("/sync")
            if fault != "gateway":
                response = web.Response(
                    status=answer.status, body=body, content_type=answer.content_type
                )
        if fault in ("drop before", "drop after") and request.transport:
            request.transport.abort()
        return response
