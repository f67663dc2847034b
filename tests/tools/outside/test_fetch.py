import asyncio
import gzip
import itertools
import socket
import time
import tracemalloc
from ipaddress import IPv4Address, ip_network

import pytest
from fpdf import FPDF
from helpers import missing
from hypothesis import given
from hypothesis import strategies as st
from websites import Serve, Site, redirect

from everthread.config.errors import InputError
from everthread.config.sections import SearchSettings
from everthread.models.subprocess_worker import SubprocessWorker
from everthread.tools.web.addresses import is_public
from everthread.tools.web.tools import WebTools

PROSE = "The ferry to the island leaves at a quarter past seven, except in a storm. " * 6
ARTICLE = f"""<html><head><title>Ferries</title><script>track("visitor")</script></head><body>
<nav><a href="/login">Sign in</a></nav><article><h1>Winter timetable</h1><p>{PROSE}</p>
<p>See the <a href="../fares">fares</a> before you go, since they change every season.</p>
</article><footer>Cookie policy</footer></body></html>"""


def fetch(url, networks=("127.0.0.1",)):
    """By default, 127.0.0.1 stands in for the public web."""
    return asyncio.run(WebTools(SearchSettings(private_networks=networks)).web_fetch(None, url))


@pytest.fixture
def private():
    try:
        server = Site("127.0.0.2")
    except OSError:
        missing("This system has no second loopback address.")
    with server:
        server.pages["/"] = "the router's password"
        yield server


@pytest.fixture
def names(monkeypatch):
    """A stub resolver: each name's answers in turn, the last one for ever."""
    answers = {}

    def resolve(host, port, *_, **__):
        if host not in answers:
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        found = answers[host].pop(0) if len(answers[host]) > 1 else answers[host][0]
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (a, port)) for a in found.split()]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return answers


def test_the_model_reads_a_page_without_its_furniture(site, quick, use):
    site.pages["/ferries/winter"] = ARTICLE
    seen = use(quick(**site.settings), "web_fetch", url=f"{site.url}/ferries/winter")
    assert "quarter past seven" in seen and "Ferries" in seen and f"{site.url}/fares" in seen
    assert not any(noise in seen for noise in ("track(", "Sign in", "Cookie policy", "<p>"))
    assert use.asked == []


def test_by_default_the_model_cannot_read_this_machine(site, quick, use):
    assert "private address" in use(quick(), "web_fetch", url=site.url)
    assert site.visits == []


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "127.1", "2130706433", "0x7f.0.0.1", "[::ffff:127.0.0.1]"]
)
def test_no_spelling_of_an_address_gets_through(site, names, host):
    names.update({host: ["127.0.0.1"]})
    with pytest.raises(InputError, match=r"private address|no valid web address"):
        fetch(f"http://{host}:{site.server_port}/", ())
    assert site.visits == []


@pytest.mark.parametrize("by_name", [False, True])
def test_a_redirect_to_a_private_address_is_refused_on_any_hop(site, private, names, by_name):
    names["router.test"] = ["127.0.0.2"]
    target = f"http://router.test:{private.server_port}/" if by_name else private.url
    site.pages |= {"/1": redirect("/2"), "/2": redirect("/3"), "/3": redirect(target)}
    with pytest.raises(InputError, match="private address"):
        fetch(f"{site.url}/1")
    assert (len(site.visits), private.visits) == (3, [])
    assert "password" in fetch(f"{site.url}/1", ["127.0.0.0/8"])


def test_a_name_is_judged_by_each_answer_that_is_used(site, private, names):
    names["shifty.test"] = ["127.0.0.1", "127.0.0.2"]
    site.pages["/"] = redirect(f"http://shifty.test:{private.server_port}/")
    with pytest.raises(InputError, match="private address"):
        fetch(f"http://shifty.test:{site.server_port}/")
    assert (len(site.visits), private.visits) == (1, [])


def test_a_proxy_does_not_carry_a_fetch_past_the_gate(site, private, monkeypatch):
    monkeypatch.setenv("http_proxy", site.url)
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(InputError, match="private address"):
        fetch(private.url)
    assert site.visits == private.visits == []


PRIVATE = ["0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16"]
PRIVATE += ["172.16.0.0/12", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3"]


@given(st.sampled_from(PRIVATE).flatmap(lambda each: st.ip_addresses(network=each)))
def test_a_private_address_stays_private_inside_an_ipv6_one(address):
    high, low = divmod(int(address), 65536)
    forms = ["{}", "::ffff:{}", "::{}", "64:ff9b::{}", f"2002:{high:x}:{low:x}::1"]
    assert not any(is_public(form.format(address)) for form in forms)


def test_only_global_addresses_are_public():
    assert not any(map(is_public, ["::", "::1", "fe80::1%eth0", "fc00::1", "fec0::1", "ff0e::1"]))
    just_outside = IPv4Address(int(ip_network("172.16.0.0/12")[-1]) + 1)
    assert all(map(is_public, [str(just_outside), f"64:ff9b::{just_outside}", "2a00::1"]))


def endless(piece, pause=0.0):
    return (time.sleep(pause) or piece for _ in itertools.count())


@pytest.mark.parametrize(
    ("page", "problem"),
    [
        (Serve(status=404), "answered 404"),
        (redirect("/"), "redirects more than 8 times"),
        (redirect("file:///no/such/file"), "no valid web address"),
        (Serve(endless(b"x" * 65536)), "larger than 10 MB"),
        (Serve(b"not gzip", headers={"Content-Encoding": "gzip"}), "broken answer"),
        (Serve(b"\x89PNG\0", headers={"Content-Type": "image/png"}), "not text, but image/png"),
        (Serve("<html><body><script>draw()</script></body></html>"), "needs? a browser"),
        (Serve(b"%PDF-1.7 cut off"), "damaged"),
    ],
)
def test_what_cannot_be_read_is_explained(site, page, problem):
    site.pages["/"] = page
    with pytest.raises(InputError, match=problem):
        fetch(site.url)


def test_a_compressed_page_is_never_unpacked_past_the_limit(site):
    site.pages["/"] = Serve(gzip.compress(bytes(200_000_000)), headers={"Content-Encoding": "gzip"})
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="larger than 10 MB"):
            fetch(site.url)
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()


def test_a_page_that_drips_for_ever_is_given_up(site, monkeypatch):
    monkeypatch.setattr("everthread.tools.web.download.DOWNLOAD_SECONDS", 0.3)
    site.pages["/"] = Serve(endless(b"x", 0.02))
    with pytest.raises(InputError, match="did not finish answering"):
        fetch(site.url)


def test_a_reader_that_takes_too_long_is_stopped_and_replaced():
    aside = SubprocessWorker()
    with pytest.raises(InputError, match="took more than"):
        asyncio.run(aside.call(time.sleep, 3600, seconds=0.2))
    assert asyncio.run(aside.call(len, "abc", seconds=120)) == 3


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("<p>Паром уходит в семь</p>".encode("cp1251"), "text/html; charset=windows-1251"),
        ('<meta charset="koi8-r"><p>Паром уходит в семь</p>'.encode("koi8-r"), "text/html"),
        ("<ul><li>Паром уходит в семь</li></ul>".encode(), "text/html; charset=nonsense"),
        ("Паром уходит в семь".encode(), "text/plain"),
        ('{"note": "Паром уходит в семь"}'.encode(), "application/json"),
    ],
)
def test_text_is_read_in_its_own_encoding(site, body, kind):
    site.pages["/"] = Serve(body, headers={"Content-Type": kind})
    assert "Паром уходит в семь" in fetch(site.url)


def test_a_pdf_is_read_and_a_redirect_is_named(site):
    pdf = FPDF()
    pdf.add_page()
    pdf.set_font("helvetica")
    pdf.cell(text="A return ticket costs 14 euros.")
    site.pages |= {"/": redirect("/fares.pdf"), "/fares.pdf": bytes(pdf.output())}
    assert fetch(site.url) == f"From {site.url}/fares.pdf\nA return ticket costs 14 euros."
