"""A push service and its browsers, on loopback, written from RFC 8030, 8188, 8291 and 8292."""

import hmac
import json
import re
import secrets
import threading
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

CURVE = ec.SECP256R1()


def decoded(text):
    assert re.fullmatch(r"[\w-]+", text), "base64url has no padding"
    return urlsafe_b64decode(text + "==")


def encoded(data):
    return urlsafe_b64encode(data).decode().rstrip("=")


def point_of(key):
    forms = serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint
    return key.public_key().public_bytes(*forms)


def derive(salt, secret, info, length):
    return hmac.digest(hmac.digest(salt, secret, "sha256"), info + b"\1", "sha256")[:length]


def decrypt(body, key, auth):
    salt, record_size, sender = body[:16], int.from_bytes(body[16:20]), body[21:86]
    assert body[20] == 65 and len(body[86:]) <= record_size, "it must be one record"
    shared = key.exchange(ec.ECDH(), ec.EllipticCurvePublicKey.from_encoded_point(CURVE, sender))
    secret = derive(auth, shared, b"WebPush: info\0" + point_of(key) + sender, 32)
    cipher = AESGCM(derive(salt, secret, b"Content-Encoding: aes128gcm\0", 16))
    nonce = derive(salt, secret, b"Content-Encoding: nonce\0", 12)
    padded = cipher.decrypt(nonce, body[86:], None).rstrip(b"\0")
    assert padded.endswith(b"\2"), "the last record's delimiter is 2"
    return padded[:-1]


@dataclass
class Subscriber:
    endpoint: str
    server_key: str
    key: ec.EllipticCurvePrivateKey = field(default_factory=lambda: ec.generate_private_key(CURVE))
    auth: bytes = field(default_factory=lambda: secrets.token_bytes(16))
    received: list = field(default_factory=list)
    refusals: deque = field(default_factory=deque)
    """The statuses that the next pushes are answered with."""

    @property
    def json(self):
        keys = {"p256dh": encoded(point_of(self.key)), "auth": encoded(self.auth)}
        return json.dumps({"endpoint": self.endpoint, "expirationTime": None, "keys": keys})

    @property
    def bodies(self):
        return [each["body"] for each in self.received]


class PushService(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.subscribers, self.violations = {}, []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def subscribe(self, server_key):
        assert len(decoded(server_key)) == 65
        path = f"/push/{secrets.token_urlsafe()}"
        self.subscribers[path] = Subscriber(self.url + path, server_key)
        return self.subscribers[path]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        assert self.violations == []


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        subscriber = self.server.subscribers[self.path]
        try:
            self._check_sender(subscriber)
            assert self.headers["TTL"].isdecimal() and len(body) <= 4096
            assert self.headers.get("Urgency", "normal") in ("very-low", "low", "normal", "high")
            assert self.headers["Content-Encoding"] == "aes128gcm"
            assert body[21:86] != decoded(subscriber.server_key), "the two keys must differ"
            message = json.loads(decrypt(body, subscriber.key, subscriber.auth))
            status = subscriber.refusals.popleft() if subscriber.refusals else 201
        except Exception as error:  # noqa: BLE001
            self.server.violations.append(repr(error))
            status = 400
        if status == 201:
            subscriber.received.append(message)
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def _check_sender(self, subscriber):
        token, key = re.fullmatch(
            r"vapid t=(\S+), ?k=(\S+)", self.headers["Authorization"]
        ).groups()
        assert key == subscriber.server_key, "the subscription is restricted to another key"
        header, claims, signature = map(decoded, token.split("."))
        assert json.loads(header)["alg"] == "ES256" and len(signature) == 64
        ec.EllipticCurvePublicKey.from_encoded_point(CURVE, decoded(key)).verify(
            encode_dss_signature(int.from_bytes(signature[:32]), int.from_bytes(signature[32:])),
            token.rpartition(".")[0].encode(),
            ec.ECDSA(hashes.SHA256()),
        )
        claims = json.loads(claims)
        assert claims["aud"] == self.server.url
        assert time.time() < claims["exp"] <= time.time() + 24 * 3600
        assert re.match("mailto:|https://", claims["sub"]) and "localhost" not in claims["sub"]
