"""What the strict servers share: routing, keys, scripting, signatures and the neutral request."""

import base64
import json
import re
import secrets
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, unquote, urlsplit

from scripted import Refuse, ScriptedModel, text_of

from providers.caching import PromptCache, Usage, digest, tokens_in


@dataclass
class Model:
    """An entry in a provider's catalogue."""

    name: str
    kind: str = "chat"  # or embedding, audio, image
    context: int = 200_000
    tools: bool = True
    vision: bool = True
    thinks: bool = True
    ends: str | None = None  # the announced day of its shutdown
    retired: bool = False
    responses_only: bool = False


@dataclass
class Call:
    """An HTTP request as it arrived."""

    path: str
    query: dict
    headers: Message
    body: dict


class Fault(Exception):
    """An error answer, which each server puts into its provider's shape."""

    def __init__(self, status, message, code=None, headers=None, is_scripted=False):
        super().__init__(message)
        self.status, self.message, self.code = status, message, code
        self.headers, self.is_scripted = dict(headers or {}), is_scripted


class Asked(dict):
    """A request for a reply, the same whichever protocol carried it.

    As a dict it has the plain Chat Completions shape that the helpers in `scripted` read, with
    each message's content as one string. `body` and `headers` are what was really sent.
    """

    def __init__(self, api, call, model, messages, tools, images):
        functions = [{"type": "function", "function": tool} for tool in tools]
        super().__init__(model=model, messages=messages, tools=functions)
        self.api, self.body, self.headers = api, call.body, call.headers
        self.model, self.images = model, images
        self.usage = Usage()

    @property
    def text(self):
        return text_of(self)

    @property
    def tool_names(self):
        return [tool["function"]["name"] for tool in self["tools"]]

    @property
    def tool_results(self):
        return [message["content"] for message in self["messages"] if message["role"] == "tool"]


def neutral(role, text, calls=(), answers=None):
    """A message of `Asked`. A call is (id, name, arguments); `answers` is the id of one."""
    message = {"role": role, "content": text}
    if calls:
        message["tool_calls"] = [
            {"id": id_, "function": {"name": name, "arguments": as_json(arguments)}}
            for id_, name, arguments in calls
        ]
    if answers is not None:
        message["tool_call_id"] = answers
    return message


def as_json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def as_object(arguments):
    return json.loads(arguments) if isinstance(arguments, str) else arguments


def parts_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def text_in(content):
    return "".join(part.get("text", "") for part in parts_of(content))


def pieces(text):
    """The fragments in which a text is streamed."""
    step = max(7, len(text) // 4)
    return [text[start : start + step] for start in range(0, len(text), step)]


def new_id(prefix):
    return prefix + secrets.token_hex(12)


def event(data, name=None):
    """One server-sent event."""
    head = f"event: {name}\n" if name else ""
    return f"{head}data: {as_json(data)}\n\n"


def unpaired(messages):
    """("call" or "result", id) for the first of them that lacks the other, or None."""
    owed = []
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in owed:
                return "result", message["tool_call_id"]
            owed.remove(message["tool_call_id"])
        elif owed:
            break
        else:
            owed = [call["id"] for call in message.get("tool_calls", ())]
    return ("call", owed[0]) if owed else None


class StrictServer(ScriptedModel):
    """A provider on loopback. Tests may set any of its attributes.

    `refusals` lists what it refused by its own rules; a scripted `Refuse` is not among them.
    """

    bases = ()  # (protocol, path of its base URL), the provider's own first
    routes = ()  # (method, pattern of the path, name of the method that answers)
    catalogue = ()  # its first entry is a current chat model
    overflow = "The prompt has {tokens} tokens, and the limit is {limit}."
    overflow_code = None
    bad_key = (401, "Wrong key", None)

    def __init__(self, keep_requests=True):
        super().__init__(keep_requests)
        self.RequestHandlerClass = _Handler
        self.urls = {api: f"http://127.0.0.1:{self.server_port}{path}" for api, path in self.bases}
        self.api = self.bases[0][0]
        self.url = self.urls[self.api]
        self.models = list(self.catalogue)
        self.model = self.models[0].name
        self.context_limit = None  # in place of each model's own, which the list still gives
        self.thought = "Let me think about that."  # when a script gives none; "" for no thinking
        self.clock = time.time
        self.cache = PromptCache()
        self.refusals = []
        self.lock = threading.Lock()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def error_body(self, fault, call):
        raise NotImplementedError

    def unknown_model(self, name):
        raise NotImplementedError

    def key_in(self, call):
        return call.headers.get("Authorization", "").removeprefix("Bearer ")

    def admit(self, call):
        """Any key passes while `key` is None."""
        if self.key not in (None, self.key_in(call)):
            raise Fault(*self.bad_key)

    def serve(self, method, call):
        for wanted, pattern, name in self.routes:
            if wanted == method and (match := re.fullmatch(pattern, call.path)):
                self.admit(call)
                return getattr(self, name)(call, *match.groups())
        raise Fault(404, f"Not found: {method} {call.path}")

    def find(self, name):
        for model in self.models:
            if model.name == name and not model.retired:
                return model
        raise self.unknown_model(name)

    def check_length(self, model, blocks):
        tokens, limit = sum(each.tokens for each in blocks), self.context_limit or model.context
        if tokens > limit:
            raise Fault(400, self.overflow.format(tokens=tokens, limit=limit), self.overflow_code)
        return tokens

    def reply_to(self, asked, bill):
        """The scripted `Say`. `bill` gives the input's usage; a refused request costs nothing."""
        say = self.answer_to(asked)
        if isinstance(say, Refuse):
            raise Fault(say.status, say.message, headers=say.headers, is_scripted=True)
        with self.lock:
            asked.usage = bill()
        calls = "".join(name + as_json(arguments) for name, arguments in say.calls)
        asked.usage.output = tokens_in(say.reasoning + say.text + calls)
        if say.usage:
            read = say.usage.get("prompt_tokens_details", {}).get("cached_tokens", 0)
            fresh = say.usage["prompt_tokens"] - read
            asked.usage = Usage(fresh, read, output=say.usage["completion_tokens"])
        return say

    def thought_in(self, say, model):
        return (say.reasoning or self.thought) if model.thinks else ""

    def sign(self, *facts):
        """An opaque token that only this provider's servers can `read_signature` of."""
        sealed = json.dumps([digest(type(self).__name__, facts), *facts])
        return base64.b64encode(sealed.encode()).decode()

    def read_signature(self, signature):
        """The facts that were signed, or None for a forged, damaged or foreign signature."""
        try:
            seal, *facts = json.loads(base64.urlsafe_b64decode(signature))
        except (ValueError, TypeError):
            return None
        return facts if seal == digest(type(self).__name__, facts) else None


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        address = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(sent) if sent else {}
        call = Call(unquote(address.path), parse_qs(address.query), self.headers, body)
        try:
            answer = self.server.serve(self.command, call)
        except Fault as fault:
            if not fault.is_scripted:
                self.server.refusals.append(fault.message)
            self._send_json(fault.status, self.server.error_body(fault, call), fault.headers)
            return
        try:
            if isinstance(answer, Iterator):
                self._stream(answer, is_sse=not call.path.startswith("/api/chat"))
            else:
                self._send_json(200, answer, {})
        except ConnectionError:
            self.server.hung_up.set()

    do_POST = do_GET

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_json(self, status, body, headers):
        self._start(status, {"Content-Type": "application/json", **headers})
        self.wfile.write(json.dumps(body).encode())

    def _stream(self, items, is_sse):
        """An item is text to send, or a script's `hold`."""
        kind = "text/event-stream" if is_sse else "application/x-ndjson"
        self._start(200, {"Content-Type": kind})
        for item in items:
            if isinstance(item, str):
                self.wfile.write(item.encode())
                continue
            while item and not item.wait(0.02):
                self.wfile.write(b"\n" if is_sse else b" ")
