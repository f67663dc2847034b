"""The server's socket. It is apart from the server, which is slow to import."""

import os
import socket
from typing import Any

from ..config.errors import EverthreadError


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        number = error.errno or 0
        reason = os.strerror(number) if number > 0 else "there is no such address"
        raise EverthreadError(
            f"Cannot listen on {host}, port {port}: {reason}. Choose another --host or --port."
        ) from error
    # Connections inherit this. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def local_address(bound: tuple[Any, ...]) -> str:
    """The host and port at which this machine reaches a socket with that name."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bound[0]) or bound[0]
    return f"[{host}]:{bound[1]}" if ":" in host else f"{host}:{bound[1]}"
