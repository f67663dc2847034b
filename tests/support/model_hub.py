"""A model hub on loopback with one model. Its weights stop half way until `go_on` is set."""

import hashlib
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NAME, COMMIT = "acme/tiny", "a" * 40
HALF = 21_000_000
FILES = {
    "tokenizer_config.json": b"{}",
    "model.safetensors": bytes(2 * HALF),
    "onnx/model.json": bytes(5_000_000),
}


class ModelHub(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.go_on = f"http://127.0.0.1:{self.server_port}", threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.go_on.set()
        self.shutdown()
        self.server_close()


def _oid(path):
    return hashlib.sha1(path.encode()).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        path = self.path.partition("?")[0]
        if path == f"/api/models/{NAME}/revision/main":
            body = json.dumps({"id": NAME, "sha": COMMIT}).encode()
        elif path == f"/api/models/{NAME}/tree/{COMMIT}":
            tree = [
                {"type": "file", "path": p, "size": len(b), "oid": _oid(p)}
                for p, b in FILES.items()
            ]
            body = json.dumps(tree).encode()
        else:
            body = FILES.get(path := path.removeprefix(f"/{NAME}/resolve/{COMMIT}/"), b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{_oid(path)}"')
        self.end_headers()
        return body

    def do_GET(self):
        body = self.do_HEAD()
        with suppress(ConnectionError):
            self.wfile.write(body[:HALF])
            if body[HALF:]:
                self.server.go_on.wait()
                self.wfile.write(body[HALF:])
