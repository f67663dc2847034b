"""Searches and fetches behind a proxy, and on a Python that has no root certificates."""

import asyncio
import socket
from functools import partial

import pytest
from certificates import self_signed
from helpers import free_port
from http_proxy import HttpProxy
from socks_proxy import SocksProxy
from websites import Site, redirect

from everthread.config.errors import InputError
from everthread.config.sections import SearchSettings
from everthread.tools.web.addresses import AddressFilter
from everthread.tools.web.download import download

ALLOWED = SearchSettings(private_networks=["127.0.0.1"]).private_networks


def fetch(url):
    return asyncio.run(download(url, AddressFilter(ALLOWED)))


def secure_site(context):
    class SecureSite(Site):
        def get_request(self):
            connection, address = super().get_request()
            return context.wrap_socket(connection, server_side=True), address

    return SecureSite()


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """127.0.0.1 stands in for the public web, and 127.0.0.2 for the owner's network."""
    known = {"public.test": "127.0.0.1", "private.test": "127.0.0.2"}
    known |= {address: address for address in known.values()}

    def resolve(host, port, *_, **__):
        if host not in known:
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (known[host], port))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)


@pytest.mark.parametrize("kind", [partial(SocksProxy, scheme="socks5h"), HttpProxy])
def test_a_search_goes_through_a_proxy_by_name(site, monkeypatch, kind):
    site.pages["/search"] = {"results": [{"title": "Ferry", "url": "https://ferry.test/"}]}
    with kind(monkeypatch) as proxy:
        asked = download(f"http://searxng.test:{site.server_port}/search", None)
        assert b"Ferry" in asyncio.run(asked).body
    assert proxy.asked == ["searxng.test"]


def test_loopback_and_no_proxy_go_directly(site, monkeypatch):
    with SocksProxy(monkeypatch) as proxy:
        monkeypatch.setenv("NO_PROXY", "public.test")
        for host in ("127.0.0.1", "public.test"):
            assert fetch(f"http://{host}:{site.server_port}/search").status == 200
    assert proxy.asked == []


@pytest.mark.parametrize("private", ["private.test", "127.0.0.2"])
@pytest.mark.parametrize("kind", [SocksProxy, HttpProxy])
def test_a_fetch_gives_the_proxy_only_addresses_that_the_gate_admits(
    site, monkeypatch, private, kind
):
    site.pages["/"] = redirect(f"http://{private}:{site.server_port}/search")
    with kind(monkeypatch) as proxy:
        assert fetch(f"http://public.test:{site.server_port}/search").status == 200
        with pytest.raises(InputError, match="private address"):
            fetch(f"http://public.test:{site.server_port}/")
    assert proxy.asked == ["127.0.0.1", "127.0.0.1"]


def test_a_redirect_to_https_takes_the_proxy_for_https(site, tmp_path, monkeypatch):
    certificate, context = self_signed(tmp_path, "public.test")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with secure_site(context) as secure, HttpProxy(monkeypatch, "HTTPS_PROXY") as proxy:
        site.pages["/"] = redirect(f"https://public.test:{secure.server_port}/search")
        assert fetch(f"http://public.test:{site.server_port}/").status == 200
    assert proxy.asked == ["127.0.0.1"]


@pytest.mark.parametrize("scheme", ["socks5", "http"])
def test_a_proxy_that_is_down_is_named_and_not_gone_round(site, monkeypatch, scheme):
    with SocksProxy(monkeypatch):
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{free_port()}")
        with pytest.raises(InputError, match="the proxy does not answer"):
            fetch(f"http://public.test:{site.server_port}/search")
    assert site.visits == []


@pytest.mark.parametrize("by_proxy", [False, True])
def test_a_python_without_root_certificates_uses_certifis(tmp_path, monkeypatch, by_proxy):
    certificate, context = self_signed(tmp_path, "public.test")
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    with secure_site(context) as site, SocksProxy(monkeypatch):
        if not by_proxy:
            monkeypatch.delenv("ALL_PROXY")
        url = f"https://public.test:{site.server_port}/search"
        with pytest.raises(InputError, match="no valid certificate"):
            fetch(url)
        monkeypatch.setattr("certifi.where", lambda: str(certificate))
        assert fetch(url).status == 200
