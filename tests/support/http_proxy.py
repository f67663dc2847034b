"""An HTTP proxy (RFC 9110) on loopback. Whatever host is asked for, it connects to 127.0.0.1."""

import base64
import socket
import socketserver
import threading
from urllib.parse import urlsplit

from socks_proxy import SocksProxy, pour

_LOGIN = "owner:hunter2"


class _Relay(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        method, target, version = self.rfile.readline().decode().split()
        headers = b"".join(iter(self.rfile.readline, b"\r\n"))
        if base64.b64encode(_LOGIN.encode()) not in headers:
            self.wfile.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
            return
        address = urlsplit(f"//{target}" if method == "CONNECT" else target)
        self.server.asked.append(address.hostname)
        with socket.create_connection(("127.0.0.1", address.port)) as site:
            if method == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                path = address._replace(scheme="", netloc="").geturl()
                site.sendall(f"{method} {path} {version}\r\n".encode() + headers + b"\r\n")
            threading.Thread(target=pour, args=(site, self.request), daemon=True).start()
            pour(self.request, site)


class HttpProxy(SocksProxy):
    """Named in `variable` with its password, with no other proxy set. `asked` holds the hosts."""

    def __init__(self, monkeypatch, variable="ALL_PROXY"):
        super().__init__(monkeypatch)
        self.RequestHandlerClass = _Relay
        monkeypatch.delenv("ALL_PROXY")
        monkeypatch.setenv(variable, f"http://{_LOGIN}@127.0.0.1:{self.server_address[1]}")
