"""Telegram's MTProto API on loopback, written from Telethon's TL types and the protocol's pages.

It speaks the encrypted protocol, with keys that it hands out in place of the key exchange.
"""

import hashlib
import itertools
import os
import socket
import socketserver
import struct
import threading
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from telethon import functions, password, types, utils
from telethon.crypto import AES, AuthKey
from telethon.extensions import BinaryReader
from telethon.network.mtprotostate import MTProtoState
from telethon.sessions import StringSession
from telethon.tl.core import GzipPacked, MessageContainer

PHONE, CODE, API_ID, API_HASH = "+4915100000001", "24680", 12345, "0123456789abcdef" * 2
ME, MAX, SAM, SERVICE, FAMILY = 500, 501, 502, 777_000, -600
USERS = {ME: "Ever", MAX: "Max", SAM: "Sam", SERVICE: "Telegram"}
_OPEN = (functions.help.GetConfigRequest, functions.auth.SendCodeRequest)
_OPEN += (functions.auth.SignInRequest, functions.account.GetPasswordRequest)
_OPEN += (functions.auth.CheckPasswordRequest,)


class RpcError(Exception):
    """Its arguments are the code and the name."""


@dataclass
class Sent:
    """A message that the client has sent."""

    chat: int
    message: types.Message
    random_id: int
    file: tuple | None = None
    earlier: list = field(default_factory=list)


def now():
    return datetime.now(UTC)


def user(id):
    name = USERS[id]
    return types.User(
        id, is_self=id == ME, access_hash=id * 7, first_name=name, username=f"{name.lower()}_user"
    )


class Telegram:
    """One account. `chaos` is asked about each request, and may name a fault."""

    def __init__(self):
        self.history, self.sent, self.broken, self.asked = {}, [], [], []
        self.chaos, self.password, self.title = lambda request: None, None, "Family"
        self.signed_in, self._keys, self._files, self._barred = set(), {}, {}, {}
        self._ids, self._pts, self._listeners = itertools.count(1), 1, set()
        self._lock = threading.RLock()
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Connection)
        self._server.daemon_threads, self._server.telegram = True, self
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        assert not self.broken, self.broken

    def new_session(self, signed_in=False):
        session = StringSession()
        session.set_dc(2, *self._server.server_address)
        session.auth_key = key = AuthKey(os.urandom(256))
        self._keys[key.key_id] = key
        if signed_in:
            self.signed_in.add(key.key_id)
        return session.save()

    def write(self, text, by=MAX, chat=None, date=None, **more):
        with self._lock:
            message = self._add(chat or by, by, text, date, **more)
            update = types.UpdateNewMessage(message, self._pts, 1)
            for each in list(self._listeners):
                each.push(types.Updates([update], date=now(), seq=0, **self._everyone()))
        return message

    def document(self, name, data, voice=False):
        self._files[id := len(self._files) + 1] = data
        marks = [types.DocumentAttributeFilename(name)]
        marks = [types.DocumentAttributeAudio(1, voice=True)] if voice else marks
        kind = "audio/ogg" if voice else "application/octet-stream"
        file = types.Document(id, id * 7, b"ref", now(), kind, len(data), 2, marks)
        return types.MessageMediaDocument(document=file)

    def answer(self, request, connection):
        """The result, or None to drop the line."""
        is_quiet = False
        while hasattr(request, "query"):
            is_quiet |= isinstance(request, functions.InvokeWithoutUpdatesRequest)
            request = request.query
        name = type(request).__name__.removesuffix("Request")
        with self._lock:
            self.asked.append(name)
            until, refused = self._barred.get(name, (0, None))
            if time.time() < until:
                # Another may have been on its way already. Typing is shown from several tasks.
                if bytes(request) == refused and name != "SetTyping":
                    self.broken.append(f"{name} was repeated during its flood wait")
                raise RpcError(420, f"FLOOD_WAIT_{int(until - time.time()) + 1}")
            if not (connection.key.key_id in self.signed_in or isinstance(request, _OPEN)):
                raise RpcError(401, "AUTH_KEY_UNREGISTERED")
            if not is_quiet:
                self._listeners.add(connection)
            if isinstance(fault := self.chaos(name), int):
                self._barred[name] = time.time() + fault, bytes(request)
                raise RpcError(420, f"FLOOD_WAIT_{fault}")
            if fault == "drop before":
                return None
            result = getattr(self, f"_on_{name}")(request, connection.key.key_id)
            if fault == "time out":
                raise RpcError(-503, "Timeout")
            return None if fault == "drop after" else result

    def _add(self, chat, by, text, date=None, **more):
        self._pts += 1
        author = types.PeerUser(by) if chat < 0 or by == ME else None
        peer, date = utils.get_peer(chat), date or now()
        message = types.Message(next(self._ids), peer, date, text, by == ME, from_id=author, **more)
        self.history.setdefault(chat, []).append(message)
        return message

    def _everyone(self):
        family = types.Chat(-FAMILY, self.title, types.ChatPhotoEmpty(), 3, now(), 1)
        return {"users": [user(each) for each in USERS], "chats": [family]}

    def _chat(self, peer):
        if isinstance(peer, types.InputPeerUser) and peer.access_hash != peer.user_id * 7:
            raise RpcError(400, "PEER_ID_INVALID")
        return ME if isinstance(peer, types.InputPeerSelf) else utils.get_peer_id(peer)

    def _checked(self, request):
        units = len(request.message.encode("utf-16-le")) // 2
        if not (request.message.strip() or getattr(request, "media", None)):
            raise RpcError(400, "MESSAGE_EMPTY")
        if units > 4096:
            raise RpcError(400, "MESSAGE_TOO_LONG")
        if any(x.length < 1 or x.offset + x.length > units for x in request.entities or ()):
            raise RpcError(400, "ENTITY_BOUNDS_INVALID")
        return request.message

    def _on_GetConfig(self, request, key):
        return True  # The client does not look at it until it has to change servers.

    def _on_SendCode(self, request, key):
        if (request.api_id, request.api_hash) != (API_ID, API_HASH):
            raise RpcError(400, "API_ID_INVALID")
        return types.auth.SentCode(types.auth.SentCodeTypeApp(5), f"hash{key}")

    def _on_SignIn(self, request, key):
        if (request.phone_code, request.phone_code_hash) != (CODE, f"hash{key}"):
            raise RpcError(400, "PHONE_CODE_INVALID")
        if self.password:
            raise RpcError(401, "SESSION_PASSWORD_NEEDED")
        self.signed_in.add(key)
        return types.auth.Authorization(user(ME))

    def _on_GetPassword(self, request, key):
        # The one prime that the library takes without a long test.
        prime = max(password.check_prime_and_good.__code__.co_consts, key=lambda x: len(repr(x)))
        kind = types.PasswordKdfAlgoSHA256SHA256PBKDF2HMACSHA512iter100000SHA256ModPow
        algo, p = kind(b"salt one", b"salt two", 3, bytes(prime)), int.from_bytes(prime)
        v = int.from_bytes(password.compute_digest(algo, self.password))
        k, b = int.from_bytes(_sha(algo.p, _padded(3))), int.from_bytes(os.urandom(256))
        public = _padded((k * v + pow(3, b, p)) % p)
        self._srp = algo, p, v, b, public
        unknown = types.SecurePasswordKdfAlgoUnknown()
        return types.account.Password(
            algo, unknown, b"", has_password=True, current_algo=algo, srp_B=public, srp_id=1
        )

    def _on_CheckPassword(self, request, key):
        (algo, p, v, b, public), theirs = self._srp, request.password.A
        u = int.from_bytes(_sha(theirs, public))
        secret = _sha(_padded(pow(int.from_bytes(theirs) * pow(v, u, p), b, p)))
        group = password.xor(_sha(algo.p), _sha(_padded(3)))
        proof = _sha(group, _sha(algo.salt1), _sha(algo.salt2), theirs, public, secret)
        if proof != request.password.M1:
            raise RpcError(400, "PASSWORD_HASH_INVALID")
        self.signed_in.add(key)
        return types.auth.Authorization(user(ME))

    def _on_LogOut(self, request, key):
        self.signed_in.remove(key)
        return types.auth.LoggedOut()

    def _on_GetUsers(self, request, key):
        return [user(getattr(each, "user_id", ME)) for each in request.id]

    def _on_GetState(self, request, key):
        return types.updates.State(self._pts, 0, now(), 0, 0)

    def _on_GetDifference(self, request, key):
        # Each message has raised pts by one.
        missed = [x for chat in self.history.values() for x in chat if x.id >= request.pts]
        if not missed:
            return types.updates.DifferenceEmpty(now(), 0)
        state = self._on_GetState(request, key)
        return types.updates.Difference(missed, [], [], state=state, **self._everyone())

    def _on_GetDialogs(self, request, key):
        tops, quiet = [chat[-1] for chat in self.history.values()], types.PeerNotifySettings()
        dialogs = [types.Dialog(x.peer_id, x.id, 0, 0, 0, 0, 0, 0, quiet) for x in tops]
        return types.messages.Dialogs(dialogs, tops, **self._everyone())

    def _on_GetHistory(self, request, key):
        assert request.limit <= 100
        held = self.history.get(self._chat(request.peer), [])[::-1]
        start = request.add_offset
        if request.offset_id:
            start += sum(each.id >= request.offset_id for each in held)
        elif request.offset_date:
            start += sum(each.date >= request.offset_date for each in held)
        page = held[max(start, 0) : max(start + request.limit, 0)]
        return types.messages.MessagesSlice(len(held), page, [], **self._everyone())

    def _on_GetMessages(self, request, key):
        ids = {each.id for each in request.id}
        found = [x for chat in self.history.values() for x in chat if x.id in ids]
        return types.messages.Messages(found, [], **self._everyone())

    def _on_SendMessage(self, request, key, file=None):
        if any(each.random_id == request.random_id for each in self.sent):
            raise RpcError(500, "RANDOM_ID_DUPLICATE")
        chat, text = self._chat(request.peer), self._checked(request)
        message = self._add(chat, ME, text, entities=request.entities)
        self.sent.append(Sent(chat, message, request.random_id, file))
        if not file:
            return types.UpdateShortSentMessage(message.id, self._pts, 1, now(), out=True)
        updates = [types.UpdateMessageID(message.id, request.random_id)]
        updates.append(types.UpdateNewMessage(message, self._pts, 1))
        return types.Updates(updates, date=now(), seq=0, **self._everyone())

    def _on_SendMedia(self, request, key):
        upload = request.media.file
        data = b"".join(self._files[upload.id, part] for part in range(upload.parts))
        return self._on_SendMessage(request, key, (request.media.attributes[0].file_name, data))

    def _on_EditMessage(self, request, key):
        [sent] = [each for each in self.sent if each.message.id == request.id]
        if self._checked(request) == sent.message.message:
            raise RpcError(400, "MESSAGE_NOT_MODIFIED")
        sent.earlier.append(sent.message.message)
        sent.message.message = request.message
        return types.Updates([], [], [], now(), 0)

    def _on_SetTyping(self, request, key):
        return True

    def _on_SaveFilePart(self, request, key):
        self._files[request.file_id, request.file_part] = request.bytes
        return True

    def _on_GetFile(self, request, key):
        assert request.limit % 4096 == 0 and request.location.file_reference == b"ref"
        data = self._files[request.location.id][request.offset :][: request.limit]
        return types.upload.File(types.storage.FileUnknown(), 0, data)


class _Connection(socketserver.StreamRequestHandler):
    """The "full" TCP transport, and MTProto 2.0 within it."""

    def handle(self):
        self.telegram, self._count, self._last_id = self.server.telegram, 0, 0
        self._writing = threading.Lock()
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            with suppress(OSError):
                while len(head := self.rfile.read(8)) == 8:
                    packet = self.rfile.read(struct.unpack("<ii", head)[0] - 8)
                    if not all(self._serve(*each) for each in self._opened(packet[:-4])):
                        break
        except Exception as error:  # noqa: BLE001
            self.telegram.broken.append(repr(error))
        finally:
            self.telegram._listeners.discard(self)

    def push(self, body, is_answer=False):
        with self._writing, suppress(OSError):
            body, clock = bytes(body), int(time.time() * 2**32) & ~3
            self._last_id = max(clock, self._last_id + 4)
            id = self._last_id + (1 if is_answer else 3)
            plain = self._session + struct.pack("<qii", id, self._count * 2 + 1, len(body)) + body
            plain += os.urandom(-(len(plain) + 12) % 16 + 12)
            msg_key = _sha(self.key.key[96:128], plain)[8:24]
            sealed = AES.encrypt_ige(plain, *MTProtoState._calc_key(self.key.key, msg_key, False))
            packet = struct.pack("<Q", self.key.key_id) + msg_key + sealed
            packet = struct.pack("<ii", len(packet) + 12, self._count) + packet
            self._count += 1
            self.wfile.write(packet + struct.pack("<I", zlib.crc32(packet)))

    def _opened(self, packet):
        self.key, msg_key = self.telegram._keys[struct.unpack("<Q", packet[:8])[0]], packet[8:24]
        plain = AES.decrypt_ige(packet[24:], *MTProtoState._calc_key(self.key.key, msg_key, True))
        assert msg_key == _sha(self.key.key[88:120], plain)[8:24]
        self._session = plain[:16]
        body = BinaryReader(plain[32:]).tgread_object()
        if isinstance(body, MessageContainer):
            return [(each.msg_id, each.obj) for each in body.messages]
        return [(struct.unpack("<q", plain[16:24])[0], body)]

    def _serve(self, id, request):
        if isinstance(request, GzipPacked):
            request = BinaryReader(request.data).tgread_object()
        if isinstance(request, functions.PingRequest):
            self.push(types.Pong(id, request.ping_id), True)
        if isinstance(request, types.MsgsAck | functions.PingRequest):
            return True
        try:
            result = self.telegram.answer(request, self)
        except RpcError as error:
            result = types.RpcError(*error.args)
        if result is None:
            return False
        if result is True:
            result = struct.pack("<I", 0x997275B5)
        elif isinstance(result, list):
            result = struct.pack("<Ii", 0x1CB5C415, len(result)) + b"".join(map(bytes, result))
        self.push(struct.pack("<Iq", 0xF35C6D01, id) + bytes(result), True)
        return True


def _sha(*parts):
    return hashlib.sha256(b"".join(parts)).digest()


def _padded(number):
    return number.to_bytes(256)
