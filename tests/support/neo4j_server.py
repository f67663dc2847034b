"""The Neo4j that `.ci/neo4j/start` started, and a way to cut the line to it."""

import os
import socket
import socketserver
import threading
from contextlib import suppress
from select import select
from urllib.parse import urlsplit

from helpers import missing

from everthread.config.sections import Neo4jSettings


def neo4j_settings(**changes):
    if not (uri := os.environ.get("NEO4J_TEST_URI")):
        missing('needs Neo4j: run eval "$(.ci/neo4j/start)" first')
    return Neo4jSettings(**{"uri": uri, "password": os.environ["NEO4J_TEST_PASSWORD"], **changes})


class Line(socketserver.ThreadingTCPServer):
    """Relays to Neo4j while `state` is "up". It hangs up when "cut", and is silent if "frozen"."""

    daemon_threads = True

    def __init__(self):
        target = urlsplit(neo4j_settings().uri)
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.state = (target.hostname, target.port), "up"
        self.uri = f"bolt://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.target) as neo4j, suppress(ConnectionError):
            ends = {self.request: neo4j, neo4j: self.request}
            for end in ends:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for end in select(list(ends), [], [])[0]:
                    if not (data := end.recv(65536)) or self.server.state == "cut":
                        return
                    if self.server.state == "up":
                        ends[end].sendall(data)
