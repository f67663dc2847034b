"""A web server on loopback, which also stands in for search engines and other services."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Serve:
    body: object = ""  # text, bytes, JSON, or a generator of bytes
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Visit:
    path: str
    query: dict
    headers: dict
    body: bytes


def redirect(url):
    return Serve(status=302, headers={"Location": url})


class Site(ThreadingHTTPServer):
    """Serves `pages[path]`: a Serve, or only its body. At /search it is a SearXNG.

    An agent reaches it with `open_agent(**site.settings)`.
    """

    daemon_threads = True

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.settings = {"search__base_url": self.url, "search__private_networks": [host]}
        self.pages = {"/search": {"results": []}}
        self.visits = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        target = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.visits.append(
            Visit(target.path, dict(parse_qsl(target.query)), self.headers, sent)
        )
        page = self.server.pages.get(target.path, Serve(status=404))
        page = page if isinstance(page, Serve) else Serve(page)
        body, kind = page.body, "text/html"
        if isinstance(body, dict):
            body, kind = json.dumps(body), "application/json"
        body = body.encode() if isinstance(body, str) else body
        self.send_response(page.status)
        for name, value in {"Content-Type": kind, **page.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        try:
            for piece in [body] if isinstance(body, bytes) else body:
                self.wfile.write(piece)
        except ConnectionError:
            pass

    do_POST = do_GET
