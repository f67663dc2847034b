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


class _TunnelConnector(TCPConnector):
    """Connects by SOCKS or by HTTP's CONNECT, with the proxy chosen anew for each redirect.

    With a filter, names are looked up here, and the proxy is given only an address that passed.
    aiohttp_socks's connector would then check the site's certificate against the address.
    """

    def __init__(self, allowed: AddressFilter | None) -> None:
        resolver = ThreadedResolver() if allowed else NoResolver()
        super().__init__(socket_factory=allowed, resolver=resolver, ssl=tls_context())
        self._allowed = allowed

    async def _wrap_create_connection(
        self, *arguments: Any, addr_infos: Any, req: Any, timeout: Any, **options: Any
    ) -> Any:
        if not (proxies := proxies_for(str(req.url))):
            return await super()._wrap_create_connection(
                *arguments, addr_infos=addr_infos, req=req, timeout=timeout, **options
            )
        # IPv4 first, since not every proxy has IPv6.
        targets = [info[4][:2] for info in sorted(addr_infos, key=lambda info: info[0])]
        if self._allowed and not (targets := [t for t in targets if self._allowed.admits(t[0])]):
            self._allowed.refused = True
            raise PermissionError("not a public address")
        # SOCKS first, since many an HTTP proxy opens tunnels only to port 443.
        proxy = next((each for each in proxies if each.startswith("socks")), proxies[0])
        try:
            by_name = {"rdns": True} if proxy.startswith("socks") else {}
            tunnel = await Proxy.from_url(proxy, **by_name).connect(*targets[0])
        except ValueError:
            raise InputError("The proxy must have an http:// or socks5:// address.") from None
        except (ProxyConnectionError, ProxyTimeoutError):
            raise InputError(f"The site {PROXY_IS_DOWN}.") from None
        except ProxyError:
            raise InputError("The site cannot be reached through the proxy.") from None
        tls = {name: options[name] for name in ("ssl", "server_hostname") if name in options}
        return await asyncio.get_running_loop().create_connection(*arguments, sock=tunnel, **tls)


def connector_for(url: str, allowed: AddressFilter | None) -> tuple[TCPConnector, str | None]:
    """The connector, and the HTTP proxy that its session is to use, if any."""
    proxy = next(iter(proxies_for(url)), None)
    if allowed or (proxy and proxy.startswith("socks")):
        return _TunnelConnector(allowed), None
    return TCPConnector(resolver=ThreadedResolver(), ssl=tls_context()), proxy
