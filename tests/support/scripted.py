"""An OpenAI-compatible server on loopback that says what it is told to."""

import json
import re
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments) pairs
    reasoning: str = ""
    signature: str = ""
    finish: str | None = "stop"  # None cuts the stream off
    usage: dict | None = None
    hold: threading.Event | None = None  # the stream stays open until this is set


@dataclass
class Refuse:
    status: int
    message: str = "no"
    headers: dict = field(default_factory=dict)


def content_of(message):
    content = message["content"]
    return (
        content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    )


def text_of(request):
    return "\n".join(content_of(message) for message in request["messages"])


def numbered_lines(request):
    """The (number, text) pairs that a background job shows the model."""
    return re.findall(r"^(\d+)\. \[[^\]]*\](.*)$", content_of(request["messages"][-1]), re.M)


def summarise(request, group=6, words=8):
    """A valid answer to the observer or reflector: the first words of every few lines."""
    return "\n".join(
        f"medium | {number} | - | {' '.join(text.split()[:words])}"
        for number, text in numbered_lines(request)[::group]
    )


def portray(request):
    facts = numbered_lines(request)
    return json.dumps(
        {
            "sentences": [
                {"text": text.partition(": ")[2], "facts": [number]} for number, text in facts
            ]
        }
    )


OTHER_PURPOSES = {
    purpose: known
    for path in Path(__file__).parent.glob("*_purposes.py")
    for purpose, known in import_module(path.stem).PURPOSES.items()
}
"""For each further background job, words from its prompt and a harmless answer."""


def purpose_of(request):
    task = content_of(request["messages"][0])
    marks = {
        **{purpose: mark for purpose, (mark, _) in OTHER_PURPOSES.items()},
        "observe": "your entries are what it will have",
        "reflect": "The log has grown too long",
        "extract": "You find the lasting facts",
        "relate": "You compare new facts",
        "portrait": "You write the portrait",
    }
    return next((purpose for purpose, mark in marks.items() if mark in task), "chat")


class ScriptedModel(ThreadingHTTPServer):
    """Answers from `script[purpose]` while it lasts, then from `default[purpose]`.

    An answer is a text, a Say, a Refuse, or a function from the request to one of those.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, keep_requests=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.key = None
        self.requests = deque(maxlen=None if keep_requests else 1)
        self.hung_up = threading.Event()
        self.default = {
            "chat": "Noted.",
            "observe": summarise,
            "reflect": summarise,
            "extract": '{"facts": []}',
            "relate": '{"relations": []}',
            "portrait": portray,
            **{purpose: answer for purpose, (_, answer) in OTHER_PURPOSES.items()},
        }
        check = self.default["verify"]
        self.default["verify"] = lambda request: check(request, self.default["extract"])
        self.script = {purpose: deque() for purpose in self.default}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def will(self, *answers, purpose="chat"):
        self.script[purpose].extend(answers)

    def asked(self, purpose="chat"):
        return [request for request in list(self.requests) if purpose_of(request) == purpose]

    @property
    def prompt(self):
        return text_of(self.asked()[-1])

    def stop(self):
        self.shutdown()
        self.server_close()

    def answer_to(self, request):
        self.requests.append(request)
        purpose = purpose_of(request)
        answer = self.script[purpose].popleft() if self.script[purpose] else self.default[purpose]
        answer = answer(request) if callable(answer) else answer
        return Say(answer) if isinstance(answer, str) else answer


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        if self._is_let_in():
            self._json(200, {"data": [{"id": "scripted", "context_length": 64_000}]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request["authorization"] = self.headers["Authorization"]
        if not self._is_let_in():
            return
        fault = _fault_in(request["messages"])
        answer = Refuse(400, fault) if fault else self.server.answer_to(request)
        if isinstance(answer, Refuse):
            self._json(answer.status, {"error": {"message": answer.message}}, answer.headers)
            return
        try:
            self._stream(answer) if request.get("stream") else self._whole(answer)
        except ConnectionError:
            self.server.hung_up.set()

    def _is_let_in(self):
        if self.server.key in (None, self.headers.get("Authorization", "").removeprefix("Bearer ")):
            return True
        self._json(401, {"error": {"message": f"Wrong key {self.headers['Authorization']}"}})
        return False

    def _json(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def _whole(self, say):
        message = {"role": "assistant", "content": say.text}
        self._json(200, {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})

    def _stream(self, say):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        if say.reasoning:
            self._delta({"role": "assistant", "reasoning_content": say.reasoning})
        step = max(7, len(say.text) // 4)
        for start in range(0, len(say.text), step):
            self._delta({"content": say.text[start : start + step]})
        for index, (name, arguments) in enumerate(say.calls):
            arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
            call = {"index": index, "id": f"call_{len(self.server.requests)}_{index}"}
            call["function"] = {"name": name, "arguments": arguments[:3]}
            if say.signature:
                call["extra_content"] = {"google": {"thought_signature": say.signature}}
            self._delta({"tool_calls": [call]})
            self._delta(
                {"tool_calls": [{"index": index, "function": {"arguments": arguments[3:]}}]}
            )
        while say.hold and not say.hold.wait(0.02):
            self.wfile.write(b": waiting\n\n")
        if say.finish:
            self._delta({}, "tool_calls" if say.calls else say.finish)
            if say.usage:
                self._event({"choices": [], "usage": say.usage})
            self.wfile.write(b"data: [DONE]\n\n")

    def _delta(self, delta, finish=None):
        self._event({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    def _event(self, chunk):
        chunk = {"id": "c", "object": "chat.completion.chunk", "model": "scripted", **chunk}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())


def _fault_in(messages):
    """Real servers refuse a tool call without its result, and a result without its call."""
    owed = set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in owed:
                return "a tool result follows no call"
            owed.remove(message["tool_call_id"])
        elif owed:
            return "a tool call has no result"
        else:
            owed = {call["id"] for call in message.get("tool_calls", ())}
    return None


def finds(*facts):
    """An extraction answer. Each fact is (evidence, text) or (evidence, text, other fields).

    Its source is the line that holds the evidence; a fact with no such line is left out.
    """

    def answer(request):
        found = [
            {"text": text, "source": number, "evidence": evidence, **dict(*more)}
            for number, line in numbered_lines(request)
            for evidence, text, *more in facts
            if evidence in line
        ]
        return json.dumps({"facts": found})

    return answer


def relates(**replaced_by_word):
    """A comparison in which the new fact that holds one word replaces those that hold another."""

    def answer(request):
        lines = numbered_lines(request)
        relations = [
            {"fact": number, "replaces": [other for other, text in lines if old in text]}
            for new, old in replaced_by_word.items()
            for number, line in lines
            if new in line
        ]
        return json.dumps({"relations": relations})

    return answer
