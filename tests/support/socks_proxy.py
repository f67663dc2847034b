"""A SOCKS5 proxy (RFC 1928) on loopback. Whatever host is asked for, it connects to 127.0.0.1."""

import socket
import socketserver
import threading
from contextlib import suppress
from ipaddress import ip_address


class _Tunnel(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        read = self.rfile.read
        version, methods = read(2)
        assert version == 5 and 0 in read(methods)
        self.wfile.write(b"\5\0")
        _, command, _, kind = read(4)
        assert command == 1
        host = read(read(1)[0]).decode() if kind == 3 else ip_address(read({1: 4, 4: 16}[kind]))
        self.server.asked.append(str(host))
        with socket.create_connection(("127.0.0.1", int.from_bytes(read(2)))) as target:
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            threading.Thread(target=pour, args=(target, self.request), daemon=True).start()
            pour(self.request, target)


def pour(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


class SocksProxy(socketserver.ThreadingTCPServer):
    """Named in ALL_PROXY, with no other proxy set. `asked` holds the hosts."""

    daemon_threads = True

    def __init__(self, monkeypatch, scheme="socks5"):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.asked = []
        for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{self.server_address[1]}")
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
