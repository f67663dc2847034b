import re
import time

import httpx
import pytest
from serving import feed, serving
from websockets.exceptions import ConnectionClosed

from everthread.ui import access
from everthread.ui.access import owner_token

PAGE = {"Accept": "text/html"}


@pytest.fixture
def served(agent):
    with serving(agent) as served:
        yield served


@pytest.fixture
def stranger(served):
    with httpx.Client(base_url=served.url, trust_env=False, timeout=60) as client:
        yield client


def new_cookie(keys):
    return keys.issue("cookie", access.SESSION_SECONDS, keys.sessions.begin())


def routes_of(router, prefix=""):
    for route in router.routes:
        if included := getattr(route, "original_router", None):
            yield from routes_of(included, prefix + route.include_context.prefix)
        elif getattr(route, "routes", None):
            yield from routes_of(route, prefix + route.path)
        else:
            path = prefix + re.sub(r"\{[^}]*\}", "1", route.path)
            yield from ((method, path) for method in getattr(route, "methods", None) or ["GET"])


def test_every_route_is_closed_without_the_token(served, stranger):
    listed = set(routes_of(served.app))
    assert listed >= {
        ("GET", "/"),
        ("GET", "/config"),
        ("POST", "/gradio_api/upload"),
        ("POST", "/gradio_api/queue/join"),
        ("GET", "/gradio_api/file=1"),
        ("POST", "/ui/chat/send"),
        ("GET", "/ui/static"),
    }
    own = {"/webhook", "/companion"}  # They check secrets of their own.
    answers = {route: stranger.request(*route).status_code for route in listed}
    refused = {
        r for r, status in answers.items() if status in ((401, 403, 404) if r[1] in own else (401,))
    }
    assert listed - refused == {("GET", "/healthz")}


def test_the_link_signs_in_with_a_cookie_that_is_not_the_token(served, stranger):
    answer = stranger.get(f"{served.link}&thread=work")
    cookie = answer.headers["set-cookie"]
    assert (answer.status_code, answer.headers["location"]) == (303, "/?thread=work")
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and served.token not in cookie
    assert stranger.get("/config").status_code == 200
    stranger.post("/sign-out")
    assert stranger.get("/config").status_code == 401


def test_signing_out_ends_the_session_in_every_window_and_no_other(served, stranger, agent):
    with httpx.Client(base_url=served.url, trust_env=False) as phone:
        phone.get(served.link)
        first = {"Cookie": stranger.get(served.link).headers["set-cookie"].partition(";")[0]}
        stranger.get(served.link)
        door = httpx.URL(stranger.get("/apps/").headers["location"])
        at_apps = {"Host": door.netloc.decode()}
        welcome = phone.get(door.raw_path.decode(), headers=at_apps)
        at_apps["Cookie"] = welcome.headers.get_list("set-cookie")[0].partition(";")[0]
        assert phone.get("/", headers=at_apps).status_code != 401

        with feed(phone, "chat", first) as second_window:
            second_window(lambda state: True)
            stranger.post("/sign-out")
            agent.say("The locker code is 4417")
            with pytest.raises(ConnectionClosed):
                second_window(lambda state: "4417" in str(state))
        assert phone.get("/config", headers=first).status_code == 401
        assert phone.get("/", headers=at_apps).status_code == 401
        assert phone.get("/config").status_code == 200
        keys = access.Credentials(agent)  # As after a restart.
        assert not keys.session_of(first["Cookie"].partition("=")[2])
        assert keys.session_of(phone.cookies[keys.cookie_name])


def test_the_form_signs_in_and_says_when_the_token_is_wrong(served, stranger):
    assert "Sign in" in stranger.get("/", headers=PAGE).text
    assert "not the token" in stranger.post("/sign-in", data={"token": "é"}, headers=PAGE).text
    assert stranger.post("/sign-in", content=b"token=" + b"x" * 10_000).status_code == 401
    assert stranger.post("/sign-in", data={"token": f" {served.token}\n"}).status_code == 303


def test_a_forged_or_expired_cookie_is_refused(agent, monkeypatch):
    keys = access.Credentials(agent)
    cookie = new_cookie(keys)
    assert keys.session_of(cookie)
    assert not any(map(keys.session_of, ["", ".", f"9{cookie}", cookie[:-1], "é.é"]))
    later = time.time() + access.SESSION_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert not keys.session_of(cookie)


def test_other_hosts_and_other_sites_are_refused_even_with_the_token(served):
    port = served.url.rpartition(":")[2]
    expected = [
        ({"Host": "evil.example"}, 403),
        ({"Host": f"localhost.evil.example:{port}"}, 403),
        ({"Origin": "https://evil.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ({"Origin": served.url}, 200),
        ({"Host": f"localhost:{port}"}, 200),
    ]
    assert [(h, served.client.get("/", headers=h).status_code) for h, _ in expected] == expected
    config = served.client.get("/config", headers={"X-Forwarded-Host": "evil.example"})
    assert "evil.example" not in config.text


def test_a_proxy_is_let_in_by_name_and_gets_a_secure_cookie(model, open_agent):
    with serving(open_agent(web__hosts=["Agent.example.org"], web__token="chosen")) as served:
        proxied = {"Host": "agent.example.org", "X-Forwarded-Proto": "https"}
        answer = served.client.get("/?token=chosen", headers=proxied)
        assert "Secure" in answer.headers["set-cookie"]
        root = served.client.get("/config", headers=proxied).json()["root"]
        assert root == "https://agent.example.org"


def test_guessing_is_cut_off_but_a_signed_in_browser_is_not(served, stranger, monkeypatch):
    def offer(token):
        return served.client.get("/config", headers={"Authorization": f"Bearer {token}"})

    stranger.get(served.link)
    assert {offer("an old token").status_code for _ in range(20)} == {401}
    assert offer(served.token).status_code == 200
    for guess in range(access.GUESSES):
        offer(guess)
    assert offer(served.token).status_code == 429
    assert stranger.get("/config").status_code == 200
    monkeypatch.setattr(access, "GUESS_SECONDS", 0)
    assert offer(served.token).status_code == 200


def test_the_token_is_kept_and_a_new_one_ends_old_cookies(open_agent):
    first = open_agent()
    cookie = new_cookie(access.Credentials(first))
    assert owner_token(open_agent()) == owner_token(first)
    assert not access.Credentials(open_agent(web__token="another")).session_of(cookie)


def test_gradio_serves_no_file_of_the_home_and_reports_to_nobody(served, agent):
    for name in ("record.db", "web-token", "uploads/../record.db"):
        assert served.client.get(f"/gradio_api/file={agent.home.root}/{name}").status_code == 403
    assert served.client.get("/config").json()["analytics_enabled"] is False
