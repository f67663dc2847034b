"""A model and an embedder on loopback, for the suite: the sandbox can reach no real one."""

import json
import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

REPLY = "Noted."
LOOK_UP = "Please look up"

_DIMENSIONS = 64


class StandIn(ThreadingHTTPServer):
    """It searches memory when asked to look something up, and otherwise says `REPLY`."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.prompts: list[str] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        self.prompts.append(json.dumps(request["messages"], ensure_ascii=False))
        last = request["messages"][-1]
        asked = re.search(rf"{LOOK_UP} (\w+)", str(last["content"]).partition("<context>")[0])
        if not (asked and last["role"] == "user" and request.get("tools")):
            return {"role": "assistant", "content": REPLY}
        search = {"name": "memory_recall", "arguments": json.dumps({"query": asked[1]})}
        call = {"index": 0, "id": f"call_{len(self.prompts)}", "function": search}
        return {"role": "assistant", "tool_calls": [call]}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        assert isinstance(self.server, StandIn)
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()
        if "input" in request:
            vectors = enumerate(map(_vector, request["input"]))
            data = [{"index": index, "embedding": vector} for index, vector in vectors]
            self.wfile.write(json.dumps({"data": data}).encode())
            return
        message = self.server.answer(request)
        choice = {"index": 0, "delta": message, "message": message, "finish_reason": "stop"}
        body = json.dumps({"id": "stand-in", "choices": [choice]})
        events = f"data: {body}\n\ndata: [DONE]\n\n"
        self.wfile.write((events if request.get("stream") else body).encode())


def _vector(text: str) -> list[float]:
    vector = [0.01] * _DIMENSIONS
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(word.encode()) % _DIMENSIONS] += 1
    return vector
