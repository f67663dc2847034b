"""Chooses how a web request connects: directly, or through the environment's proxy."""

import socket
from typing import Any

from aiohttp import TCPConnector, ThreadedResolver
from aiohttp.abc import ResolveResult
from aiohttp_socks import ProxyConnector

from ...config.network import proxies_for, tls_context
from .addresses import Gate


class _GatedSocksConnector(ProxyConnector):
    """Looks each name up here, and gives the proxy only an address that the gate admits."""

    gate: Gate

    async def _resolve_host(self, host: str, port: int, traces: Any = None) -> list[ResolveResult]:
        found = await ThreadedResolver().resolve(host, port, socket.AF_UNSPEC)
        if admitted := [each for each in found if self.gate.admits(each["host"])]:
            return sorted(admitted, key=lambda each: each["family"])  # Not every proxy has IPv6.
        self.gate.refused = True
        raise PermissionError("not a public address")


def connector_for(url: str, gate: Gate | None) -> tuple[TCPConnector, str | None]:
    """The connector, and the HTTP proxy that its session is to use, if any."""
    proxies = proxies_for(url)
    if gate:  # An HTTP proxy looks names up by itself, out of the gate's sight.
        proxies = [each for each in proxies if each.startswith("socks")]
    proxy, tls = next(iter(proxies), None), tls_context()
    if not (proxy and proxy.startswith("socks")):
        return TCPConnector(socket_factory=gate, resolver=ThreadedResolver(), ssl=tls), proxy
    if not gate:
        return ProxyConnector.from_url(proxy, rdns=True, ssl=tls), None
    connector = _GatedSocksConnector.from_url(proxy, ssl=tls)
    assert isinstance(connector, _GatedSocksConnector)
    connector.gate = gate
    return connector, None
