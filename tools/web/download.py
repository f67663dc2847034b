"""One request, within limits of size and time."""

import ssl
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...config.errors import InputError
from .addresses import AddressFilter

if TYPE_CHECKING:
    from aiohttp import ClientResponse

DOWNLOAD_BYTES = 10_000_000
DOWNLOAD_SECONDS = 20
REDIRECTS = 8

_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Everthread)",
    "Accept-Encoding": "gzip, deflate",
}
_LONGEST_HEADER = 65_536
_UNTRUSTED = "has no valid certificate"


@dataclass(frozen=True)
class Download:
    url: str
    """Where it came from in the end."""
    status: int
    media_type: str
    charset: str | None
    body: bytes


async def download(
    url: str, address_filter: AddressFilter | None, method: str = "GET", **options: Any
) -> Download:
    """One response. With no filter it is the owner's server: any address or proxy, no redirect."""
    import aiohttp

    from .connectors import PROXY_IS_DOWN, connector_for

    if not url.lower().startswith(("http://", "https://")):
        raise InputError("Only http:// and https:// addresses can be fetched.")
    options |= {"allow_redirects": address_filter is not None, "max_redirects": REDIRECTS + 1}
    try:
        connector, http_proxy = connector_for(url, address_filter)
        session = aiohttp.ClientSession(
            connector=connector,
            proxy=http_proxy,
            headers=_HEADERS,
            timeout=aiohttp.ClientTimeout(total=DOWNLOAD_SECONDS),
            max_field_size=_LONGEST_HEADER,
        )
        async with session, session.request(method, url, **options) as response:
            body = await _body_of(response)
            kind, charset = response.content_type, response.charset
            return Download(str(response.url), response.status, kind, charset, body)
    except TimeoutError:
        problem = f"did not finish answering within {DOWNLOAD_SECONDS} seconds"
    except aiohttp.TooManyRedirects:
        problem = f"redirects more than {REDIRECTS} times"
    except aiohttp.ClientProxyConnectionError:
        problem = PROXY_IS_DOWN
    except aiohttp.ClientConnectorDNSError:
        problem = "has a name that cannot be found"
    except aiohttp.ClientSSLError:
        problem = _UNTRUSTED
    except aiohttp.ClientConnectorError:
        problem = "cannot be reached"
    except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError, ValueError):
        problem = "is, or leads to, no valid web address"
    except aiohttp.ClientError as error:
        problem = f"gave a broken answer ({type(error).__name__})"
        if isinstance(error.__cause__, ssl.SSLError):  # Through a SOCKS proxy.
            problem = _UNTRUSTED
    if address_filter and address_filter.refused:
        problem = "leads to a private address, which is refused"
    raise InputError(f"The site {problem}.")


async def _body_of(response: "ClientResponse") -> bytes:
    """The body, counted as it is unpacked, which aiohttp does a piece at a time."""
    body = bytearray()
    async for piece in response.content.iter_chunked(65_536):
        body += piece
        if max(len(body), response.content_length or 0) > DOWNLOAD_BYTES:
            raise InputError(f"The site's answer is larger than {DOWNLOAD_BYTES // 10**6} MB.")
    return bytes(body)
