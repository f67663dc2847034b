"""The agent's browser, with a real Chromium, on sites that these tests serve on loopback."""

import json
import re
import shutil
import socket
from http.cookies import SimpleCookie

import pytest
from helpers import files_holding, missing
from scripted import Say, content_of
from serving import browsing, serving
from toolkit import attended, call, offered, results
from websites import Serve, Site, redirect

from everthread.agent import Incoming, Quoted
from everthread.config.errors import InputError

FORM = """<title>Table</title><form method=post action=/book>
<label>Name <input name=name></label>
<select name=guests aria-label=Guests><option>2<option>4</select>
<input type=password aria-label=Password value="prefilled-secret">
<button onclick="return confirm('Sure?')">Book</button></form>
<div id=late></div><script>fetch('/hours').then(r => r.text()).then(t => late.append(t))</script>"""
LOGIN = """<form method=post action=/login><label>User <input name=user></label>
<label>Password <input type=password name=password></label><button>Sign in</button></form>"""
REACHING = """<iframe src="http://HOST/frame"></iframe><img src="/hop"><script>
const urls = ['HOST', 'inside.test:PORT', 'changing.test:PORT'].map(host => `http://${host}/`);
const run = code => new Promise(done => new Worker(
  URL.createObjectURL(new Blob([code]))).onmessage = done);
const peer = new RTCPeerConnection({iceServers: [{urls: 'stun:127.0.0.2:UDP'}]});
peer.createDataChannel('a');
peer.setLocalDescription();
navigator.sendBeacon('http://HOST/beacon');
Promise.allSettled([
  ...urls.map(url => fetch(url + 'fetch', {mode: 'no-cors'})),
  new Promise(done => new WebSocket('ws://HOST/socket').onclose = done),
  run(`fetch('http://HOST/worker', {mode: 'no-cors'}).finally(() => postMessage(1))`),
  navigator.serviceWorker.register('/service.js').then(() => navigator.serviceWorker.ready),
]).then(() => document.body.append('All tried'));
</script>"""
SERVICE = (
    "oninstall = e => e.waitUntil(fetch('http://HOST/service', {mode: 'no-cors'}).catch(()=>0))"
)


@pytest.fixture
def site():
    with Site() as server:
        server.pages |= {"/": FORM, "/hours": "Open until ten", "/book": "<h1>Booked</h1>"}
        yield server


@pytest.fixture
def names(monkeypatch):
    """Stands in for DNS, so that Chromium can reach nothing else. The last answer stays."""
    known = {"127.0.0.1": ["127.0.0.1"], "127.0.0.2": ["127.0.0.2"]}
    others = set()

    async def addresses_of(host):
        if not (answers := known.get(host)):
            others.add(host)
            raise socket.gaierror(host)
        return [answers.pop(0) if len(answers) > 1 else answers[0]]

    monkeypatch.setattr("everthread.features.browser.proxy.addresses_of", addresses_of)
    yield known
    assert others == set(), "Chromium calls its maker"


@pytest.fixture
def surfer(model, open_agent, site, names):
    if not shutil.which("chromium"):
        missing("Install Chromium to run the browser tests.")
    quick = {"recall__effort": "fast", "sandbox__backend": "off"}
    return open_agent(browser__enabled=True, **quick, **site.settings)


def seen(request):
    return [content_of(each) for each in request["messages"] if each["role"] == "tool"]


def act(url, *steps):
    """A model that copies each element from the newest page that shows it."""

    def answer(request):
        pages = "\n".join(seen(request))
        made = [
            {"do": do, "element": re.findall(rf"\w+ '{name}' #\w+", pages)[-1], "text": text}
            for do, name, text in steps
        ]
        return call("browser_act", url=url, steps=made)

    return answer


def opened(agent, model, url):
    model.will(call("browser_open", url=url), "Done.")
    return results(agent.stream(attended(f"Open {url}")))[0]


def test_there_are_no_tools_until_it_is_set_up_and_a_wrong_path_is_told(agent, model, cli):
    failed = cli("browser", "setup", "--path", "/no/chromium")
    assert failed.code == 1 and "no program" in failed.err
    agent.ask("Hello")
    assert "browser" not in json.dumps(model.asked()[-1])


@pytest.mark.slow
def test_set_up_tests_it_and_doctor_has_its_row(agent, model, cli, names):
    assert "The browser works" in cli("browser", "setup").out
    assert re.search(r"browser.*chromium [\d.]+ runs", cli("doctor").out)
    agent.ask("Hello")
    assert "browser_open" in offered(model) or "a browser" in model.prompt


@pytest.mark.slow
def test_a_form_is_sent_once_approved_and_the_approval_covers_one_site_for_one_task(
    surfer, model, site, names
):
    names["other.test"] = ["127.0.0.1"]
    url, other = f"{site.url}/", f"http://other.test:{site.server_port}/"
    form = [("type", "Name", "Ada"), ("select", "Guests", "4"), ("click", "Book", "")]
    model.will(
        call("browser_open", url=url),
        act(url, form[0]),
        act(url, *form[1:]),
        call("browser_open", url=other),
        act(url, form[0]),
        act(other, form[0]),
    )
    surfer.ask(attended(f"Book at {url} and {other}"))
    (asked,) = surfer.approvals.pending()
    assert asked.site == site.url and "textbox 'Name'" in asked.arguments
    page = seen(model.asked()[-1])[0]
    assert "Open until ten" in page and "prefilled-secret" not in page

    surfer.approvals.answer(asked.id, "run")
    assert [each.body for each in site.visits if each.path == "/book"] == [b"name=Ada&guests=4"]
    *_, booked, _, misnamed = seen(model.asked()[-1])
    assert "Booked" in booked and "Sure?" in booked and "belongs to another page" in misnamed
    (asked,) = surfer.approvals.pending()
    assert asked.site == other.rstrip("/")
    surfer.approvals.answer(asked.id, "always")

    model.will(call("browser_read"), act(other, form[2]))
    surfer.ask(attended("Send it"))
    assert len(surfer.approvals.pending()) == 1


@pytest.mark.slow
def test_a_sites_approval_reaches_no_password_field_and_no_frame_of_another(
    surfer, model, site, names
):
    names["ads.test"], url = ["127.0.0.1"], f"{site.url}/"
    site.pages["/ad"] = "<input aria-label=Card>"
    site.pages["/"] += f'<iframe src="http://ads.test:{site.server_port}/ad"></iframe>'
    model.will(
        call("browser_open", url=url),
        act(url, ("type", "Card", "4417")),
        act(url, ("type", "Password", "guess")),
        call("browser_read", screenshot=True),
        "Here.",
    )
    surfer.ask(attended(f"Look at {url}"))
    surfer.approvals.answer(surfer.approvals.pending()[0].id, "run")
    _, card, password, _ = seen(model.asked()[-1])
    assert "another page or frame: http://ads.test" in card and "never type passwords" in password
    assert surfer.threads.history()[-1].files[0].read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_no_request_of_a_page_reaches_a_private_address(surfer, model, site, names):
    with Site("127.0.0.2") as inside, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.2", 0))
        udp.setblocking(False)
        port = str(inside.server_port)

        def aimed(text):
            text = text.replace("HOST", "127.0.0.2:PORT").replace("PORT", port)
            return text.replace("UDP", str(udp.getsockname()[1]))

        def try_all():
            names.update({"inside.test": ["127.0.0.2"], "changing.test": ["127.0.0.2"]})
            page = opened(surfer, model, f"{site.url}/")
            while "All tried" not in page:
                model.will(call("browser_read"), "Done.")
                (page,) = results(surfer.stream("Again"))
            return {each.path for each in inside.visits}

        site.pages["/"], site.pages["/hop"] = aimed(REACHING), redirect(f"{inside.url}/redirect")
        site.pages["/service.js"] = Serve(aimed(SERVICE), 200, {"Content-Type": "text/javascript"})
        for url in (inside.url, f"{site.url}/hop"):
            assert "private address" in opened(surfer, model, url)
        assert "Only http" in opened(surfer, model, f"file://{__file__}")
        names["changing.test"] = ["127.0.0.1", "127.0.0.2"]
        assert "Error" in opened(surfer, model, f"http://changing.test:{port}/")
        assert try_all() == set()
        with pytest.raises(BlockingIOError):
            udp.recv(1)

        # The page does make those requests: they arrive once the owner opens that network.
        surfer.config.set("search.private_networks", '["127.0.0.0/8"]')
        surfer.browser.turn_off()
        surfer.config.set("browser.enabled", "true")
        ways = {"/frame", "/redirect", "/fetch", "/socket", "/worker", "/service", "/beacon"}
        assert try_all() >= ways


def test_the_browser_and_web_fetch_share_the_addresses_that_may_be_chosen(surfer, model, site):
    urls = [f"{site.url}/{digit}" for digit in range(4)]
    surfer.ask(" ".join(urls))
    fetches = [("web_fetch", {"url": url}) for url in urls[:3]]
    model.will(Say(calls=fetches), call("browser_open", url=urls[3]))
    surfer.ask(Incoming("Which?", quoted=[Quoted("Try them.", "Bo")], terms=attended("").terms))
    (asked,) = surfer.approvals.pending()
    assert asked.tool == "browser_open" and "chosen 3 addresses" in asked.reason


@pytest.mark.slow
def test_the_owner_signs_in_and_the_password_is_kept_nowhere(
    surfer, model, site, cli, home, tmp_path, monkeypatch
):
    site.pages["/"] = LOGIN
    site.pages["/login"] = Serve("Welcome", 200, {"Set-Cookie": "session=first-token; HttpOnly"})
    site.pages["/orders"] = Serve("Orders", 200, {"Set-Cookie": "session=next-token; HttpOnly"})

    def cookie_sent():
        opened(surfer, model, f"{site.url}/orders")
        visit = [each for each in site.visits if each.path == "/orders"][-1]
        return {key: each.value for key, each in SimpleCookie(visit.headers["Cookie"]).items()}

    assert cookie_sent() == {}
    answers = iter(["ada", "Quillfeather9", "1"])
    monkeypatch.setattr("everthread.cli.browser.is_interactive", lambda: True)
    monkeypatch.setattr("typer.prompt", lambda *_, **__: next(answers))
    assert cli("browser", "sign-in", site.url, stdin="y\n").code == 0
    assert b"user=ada&password=Quillfeather9" in [each.body for each in site.visits]
    assert cookie_sent() == {"session": "first-token"}
    assert files_holding(home, "next-token") != [] and files_holding(home, "Quillfeather9") == []
    assert not re.search("Quillfeather9|-token", json.dumps(model.asked()))
    cli("export", tmp_path / "out")
    assert files_holding(tmp_path / "out", "next-token") == []

    assert cli("browser", "sign-out", site.url).code == 0
    assert cookie_sent() == {}
    with pytest.raises(InputError, match="not signed in"):
        surfer.browser.sign_out(site.url)


@pytest.mark.slow
def test_the_dashboard_sets_it_up_and_signs_in(surfer, model, site, home):
    site.pages["/"] = LOGIN
    site.pages["/login"] = Serve("Welcome", 200, {"Set-Cookie": "session=token"})
    surfer.browser.turn_off()
    with serving(surfer) as served, browsing(served, "settings/browser") as page:
        page.get_by_role("button", name="Test and turn on").click()
        page.get_by_label("Address").fill(site.url)
        page.get_by_role("button", name="Open", exact=True).click()
        page.get_by_label("User").fill("ada")
        page.get_by_label("Password").fill("Quillfeather9")
        assert "Quillfeather9" not in page.evaluate("JSON.stringify(localStorage)")
        page.get_by_role("button", name="Sign in", exact=True).click()
        page.get_by_alt_text("Welcome").wait_for()
        page.get_by_role("button", name="I am signed in").click()
        page.locator("#et-view").get_by_role("button", name="Sign out").wait_for()
    assert b"user=ada&password=Quillfeather9" in [each.body for each in site.visits]
    assert surfer.browser.signed_in() == [site.url] and files_holding(home, "Quillfeather9") == []
