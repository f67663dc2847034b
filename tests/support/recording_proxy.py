"""Passes connections on to a server on loopback, and keeps what the clients sent."""

import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from socks_proxy import pour


class _Forward(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.port)) as target, suppress(OSError):
            threading.Thread(target=pour, args=(target, self.request), daemon=True).start()
            while data := self.request.recv(65536):
                self.server.sent += data
                target.sendall(data)


class RecordingProxy(socketserver.ThreadingTCPServer):
    """`url` stands in for the server's, and `sent` holds the bytes."""

    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.port, self.sent = urlsplit(url).port, bytearray()
        self.url = url.replace(f":{self.port}", f":{self.server_address[1]}")
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
