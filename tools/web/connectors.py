"""Chooses how a web request connects: directly, or through the environment's proxy."""

import asyncio
from typing import Any

from aiohttp import TCPConnector, ThreadedResolver
from aiohttp_socks.connector import NoResolver
from python_socks import ProxyConnectionError, ProxyError, ProxyTimeoutError
from python_socks.async_.asyncio import Proxy

from ...config.errors import InputError
from ...config.network import proxies_for, tls_context
from .addresses import AddressFilter

PROXY_IS_DOWN = "cannot be reached, because the proxy does not answer"


class _SocksConnector(TCPConnector):
    """Connects through SOCKS. With a filter, names are looked up here and then checked.

    aiohttp_socks's connector would then check the site's certificate against the address.
    """

    def __init__(self, proxy: str, allowed: AddressFilter | None) -> None:
        resolver = ThreadedResolver() if allowed else NoResolver()
        super().__init__(socket_factory=allowed, resolver=resolver, ssl=tls_context())
        self._socks, self._allowed = Proxy.from_url(proxy, rdns=True), allowed

    async def _wrap_create_connection(
        self, *arguments: Any, addr_infos: Any, req: Any, timeout: Any, **options: Any
    ) -> Any:
        # IPv4 first, since not every proxy has IPv6.
        targets = [info[4][:2] for info in sorted(addr_infos, key=lambda info: info[0])]
        if self._allowed and not (targets := [t for t in targets if self._allowed.admits(t[0])]):
            self._allowed.refused = True
            raise PermissionError("not a public address")
        try:
            tunnel = await self._socks.connect(*targets[0])
        except (ProxyConnectionError, ProxyTimeoutError):
            raise InputError(f"The site {PROXY_IS_DOWN}.") from None
        except ProxyError:
            raise InputError("The site cannot be reached through the proxy.") from None
        tls = {name: options[name] for name in ("ssl", "server_hostname") if name in options}
        return await asyncio.get_running_loop().create_connection(*arguments, sock=tunnel, **tls)


def connector_for(url: str, allowed: AddressFilter | None) -> tuple[TCPConnector, str | None]:
    """The connector, and the HTTP proxy that its session is to use, if any."""
    proxies = proxies_for(url)
    if allowed:  # An HTTP proxy looks names up by itself, out of the filter's sight.
        proxies = [each for each in proxies if each.startswith("socks")]
    proxy = next(iter(proxies), None)
    if proxy and proxy.startswith("socks"):
        return _SocksConnector(proxy, allowed), None
    direct = TCPConnector(socket_factory=allowed, resolver=ThreadedResolver(), ssl=tls_context())
    return direct, proxy
