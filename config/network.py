"""How a connection leaves this machine: through which proxy, and trusting which certificates."""

import re
import ssl
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

# Other spellings of the same protocols. GNOME writes socks://.
_SCHEMES = {"socks": "socks5", "socks5h": "socks5", "socks4a": "socks4", "": "http"}


def proxies_for(url: str) -> list[str]:
    """The environment's proxies for this address: HTTP_PROXY or HTTPS_PROXY, then ALL_PROXY."""
    address = urlsplit(url)
    host = address.hostname or ""
    if is_loopback(host) or proxy_bypass(host):
        return []
    known = getproxies()
    return [_spelled_out(known[key]) for key in (address.scheme, "all") if key in known]


def tls_context() -> ssl.SSLContext:
    """Trusts the system's root certificates, or certifi's where Python has none.

    python.org's build for macOS has none until its "Install Certificates" command is run.
    """
    context, paths = ssl.create_default_context(), ssl.get_default_verify_paths()
    if not (paths.cafile or paths.capath):
        import certifi

        context.load_verify_locations(certifi.where())
    return context


async def stay_on_host(response: Any) -> None:
    """An httpx response hook that keeps a client from following a redirect to another host."""
    if not response.has_redirect_location:
        return
    if response.url.join(response.headers["location"]).host != response.url.host:
        await response.aread()
        response.raise_for_status()


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _spelled_out(proxy: str) -> str:
    scheme, _, rest = proxy.rstrip("/").rpartition("://")
    scheme = _SCHEMES.get(scheme.lower(), scheme.lower())
    if not re.search(r":\d+$", rest):
        rest += {"http": ":80", "https": ":443"}.get(scheme, ":1080")
    return f"{scheme}://{rest}"
