"""Stands in for the `tailscale` command, after its source in cmd/tailscale/cli.

`status --json` prints the file that TAILSCALE_STATUS names. `serve` in the foreground is an HTTPS
proxy that keeps `Host` and adds the headers that tailscaled does, until it is ended.
"""

import argparse
import json
import os
import sys
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from certificates import self_signed


class Proxy(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        forwarded = {
            "X-Forwarded-Host": self.headers["Host"],
            "X-Forwarded-Proto": "https",
            "X-Forwarded-For": "100.64.0.2",
        }
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        upstream = HTTPConnection(self.server.target.netloc)
        upstream.request(self.command, self.path, body, {**self.headers, **forwarded})
        answer = upstream.getresponse()
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.read())

    do_POST = do_GET


def main():
    state = Path(os.environ["TAILSCALE_STATUS"])
    if sys.argv[1:] == ["status", "--json"]:
        return print(state.read_text())
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("command", choices=["serve"])
    parser.add_argument("--https", type=int, default=443)
    parser.add_argument("target", type=urlsplit)
    given = parser.parse_args()
    if not sys.argv[-1].startswith("http://"):  # Go reads no flag after the first argument.
        sys.exit("Error: invalid argument format")
    name = json.loads(state.read_text())["Self"]["DNSName"].rstrip(".")
    server = ThreadingHTTPServer(("127.0.0.1", given.https), Proxy)
    server.socket = self_signed(state.parent, name)[1].wrap_socket(server.socket, server_side=True)
    server.target = given.target
    print(f"Available within your tailnet:\n\nhttps://{name}/\n\nPress Ctrl+C to exit.", flush=True)
    return server.serve_forever()


if __name__ == "__main__":
    main()
