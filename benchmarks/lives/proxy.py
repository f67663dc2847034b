"""The loopback server that the agent takes for its model. It records a real one, or replays."""

import json
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx

from everthread.models.tokens import count_tokens

from .life import add_line, read_lines
from .recording import TURN, Key, Recording, Said, key_of, text_of

WAIT_SECONDS = 3_600

Request = dict[str, Any]
Source = Callable[[Key, Request], Said]


class NoAnswer(Exception):
    """A request got no answer, from the model or from the recording."""


@dataclass(frozen=True)
class Endpoint:
    """An OpenAI-compatible model, whose answers are added to a recording."""

    url: str
    name: str
    api_key: str
    recording: Path

    def __call__(self, key: Key, request: Request) -> Said:
        body = {name: request[name] for name in ("messages", "tools") if name in request}
        try:
            response = httpx.post(
                f"{self.url.rstrip('/')}/chat/completions",
                json={**body, "model": self.name},
                headers={"Authorization": f"Bearer {self.api_key}"},
                timeout=WAIT_SECONDS,
            )
            message = response.raise_for_status().json()["choices"][0]["message"]
        except (httpx.HTTPError, ValueError, LookupError) as error:
            raise NoAnswer(f"The model did not answer {key}: {error}") from error
        calls = [each["function"] for each in message.get("tool_calls") or []]
        said = Said(message.get("content") or "", [(c["name"], c["arguments"]) for c in calls])
        if key.kind == TURN and not calls:  # Only a call can cite what a turn was shown.
            key = replace(key, listed={})
        add_line(self.recording, {"key": asdict(key), "said": asdict(said)})
        return said


def replaying(path: Path) -> Source:
    recording, lock = Recording(read_lines(path)), threading.Lock()

    def answer(key: Key, _: Request) -> Said:
        with lock:
            said = recording.answer(key)
        if said is None:
            raise NoAnswer(f"No recorded answer fits {key}.")
        return said

    return answer


class Proxy(ThreadingHTTPServer):
    """Answers from `source`, and logs each request in full under the name of the step."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, source: Source, log: Path, step: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.source, self.log, self.step = source, log, step
        self.first_requests: dict[str, str] = {}
        """Of each turn, by the owner's message."""
        self._failures: list[NoAnswer] = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def answer(self, request: Request) -> Said:
        key, text = key_of(request["messages"]), text_of(request["messages"])
        if (key.kind, key.round) == (TURN, 0):
            self.first_requests[key.about] = text
        row = {"step": self.step, "kind": key.kind, "request": text}
        try:
            said = self.source(key, request)
        except NoAnswer as failure:
            self._failures.append(failure)
            add_line(self.log.with_name("unanswered.jsonl"), row)
            raise
        tokens = count_tokens(text) + count_tokens(said.text)
        add_line(self.log, {**row, "answer": said.text, "tokens": tokens})
        return said

    def check(self) -> None:
        """Raise the first failure, which background work would only put off."""
        if self._failures:
            raise self._failures[0]

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    """The part of the chat completions protocol that the agent uses."""

    server: Proxy
    disable_nagle_algorithm = True

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        self._send(200, json.dumps({"data": [{"id": "life", "context_length": 128_000}]}))

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            said = self.server.answer(request)
        except NoAnswer as failure:
            # As an outage, so that no text is blamed for it and set aside.
            self._send(503, json.dumps({"error": {"message": str(failure)}}))
            return
        message: dict[str, Any] = {"role": "assistant", "content": said.text}
        for index, (name, arguments) in enumerate(said.calls):
            call = {"index": index, "id": f"call_{len(request['messages'])}_{index}"}
            call |= {"type": "function", "function": {"name": name, "arguments": arguments}}
            message.setdefault("tool_calls", []).append(call)
        choice = {"index": 0, "finish_reason": "tool_calls" if said.calls else "stop"}
        choice["delta" if request.get("stream") else "message"] = message
        body = json.dumps({"id": "life", "model": "life", "choices": [choice]})
        if request.get("stream"):
            self._send(200, f"data: {body}\n\ndata: [DONE]\n\n", "text/event-stream")
        else:
            self._send(200, body)

    def _send(self, status: int, body: str, kind: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())
