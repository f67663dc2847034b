"""Pairing, the list of devices, their notifications, and what they share."""

import json
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import time_machine
import zxingcpp
from cryptography.hazmat.primitives.asymmetric import ec
from helpers import eventually, files_holding
from PIL import Image
from push_service import CURVE, PushService, decoded, decrypt
from serving import serving
from toolkit import call, with_mail

from everthread.agent import Incoming, Terms
from everthread.ui import devices

ANDROID = "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 Chrome/140.0 Mobile Safari/537.36"
IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) Version/26.0 Mobile Safari/604.1"
WEB = Terms(channel="web", attended=True)


@pytest.fixture
def agent(model, open_agent, monkeypatch):
    monkeypatch.setattr("everthread.ui.push.LOOK_SECONDS", 0.05)
    monkeypatch.setattr("everthread.agent.messaging.channel.FIRST_WAIT_SECONDS", 0.01)
    return open_agent(recall__enabled=False)


@pytest.fixture
def served(agent):
    with serving(agent) as served:
        yield served


@pytest.fixture
def service():
    with PushService() as service:
        yield service


@pytest.fixture
def browser():
    with ExitStack() as held:

        def open_(served, user_agent=ANDROID, signed_in=True):
            client = httpx.Client(base_url=served.url, headers={"User-Agent": user_agent})
            held.enter_context(client)
            if signed_in:
                client.get(served.link)
            return client

        yield open_


def subscribed(phone, service):
    subscriber = service.subscribe(phone.get("/ui/push/key").json()["key"])
    assert phone.post("/ui/push/on", data={"subscription": subscriber.json}).status_code == 200
    return subscriber


def scanned(drawn):
    """What a camera reads from a QR code in a dark terminal."""
    lines = [line for line in drawn.splitlines() if line.startswith("█")]
    rows = [[255 if c in lit else 0 for c in line] for line in lines for lit in ("█▀", "█▄")]
    picture = Image.frombytes("L", (len(rows[0]), len(rows)), b"".join(map(bytes, rows)))
    return zxingcpp.read_barcode(picture.resize((400, 400), Image.Resampling.NEAREST)).text


def test_a_scanned_code_signs_in_one_device_soon_and_is_no_token(served, browser, cli, monkeypatch):
    assert "needs an HTTPS address" in cli("devices", "pair").err
    url, _, code = scanned(cli("devices", "pair", "--url", served.url).out).partition("/#pair=")
    phone, second = browser(served, IPHONE, False), browser(served, signed_in=False)
    assert url == served.url and served.token not in code
    assert phone.get("/config", headers={"Authorization": f"Bearer {code}"}).status_code == 401
    assert phone.post("/sign-in", data={"token": code.lower()}).status_code == 303
    assert second.post("/sign-in", data={"token": code}).status_code == 401
    assert [each["name"] for each in cli("devices", "--json").json] == ["Safari on iPhone"]

    code = cli("devices", "pair", "--url", served.url, "--json").json["code"]
    monkeypatch.setattr(devices, "PAIRING_MINUTES", 0)
    assert second.post("/sign-in", data={"token": code}).status_code == 401


def test_a_device_in_use_stays_signed_in_and_an_idle_one_does_not(served, browser, agent):
    phone, sessions = browser(served), devices.Sessions(agent.home)
    with time_machine.travel(time.time() + devices.SESSION_SECONDS - 60):
        renewed = phone.get("/").headers["set-cookie"].partition(";")[0]
    with time_machine.travel(time.time() + devices.SESSION_SECONDS + 60):
        assert phone.get("/config", headers={"Cookie": renewed}).status_code == 200
    with time_machine.travel(time.time() + 3 * devices.SESSION_SECONDS):
        assert phone.get("/config", headers={"Cookie": renewed}).status_code == 401
        assert sessions.devices() == []


def test_the_push_service_reads_the_example_of_rfc_8291():
    secret = int.from_bytes(decoded("q1dXpw3UpT5VOmu_cf_v6ih07Aems3njxI-JWgLcM94"))
    body = decoded(
        "DGv6ra1nlYgDCS1FRnbzlwAAEABBBP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmYWA"
        "mS6TlzAC8wEqKK6PBru3jl7A_yl95bQpu6cVPTpK4Mqgkf1CXztLVBSt2Ks3oZwbuwXPXLWyouBWLVWGNWQexSgSxs"
        "j_Qulcy4a-fN"
    )
    read = decrypt(body, ec.derive_private_key(secret, CURVE), decoded("BTBZMqHH6r4Tts7J_aSIgg"))
    assert read.endswith(b"watermelon")


@pytest.mark.slow
def test_reminders_approvals_and_finished_tasks_are_pushed_and_replies_are_not(
    served, agent, model, browser, service
):
    agent.say("From before the phone asked")
    phone, due = subscribed(browser(served), service), datetime.now(UTC) + timedelta(hours=1)
    with_mail(agent)
    agent.ask(Incoming("Hello", terms=WEB))
    agent.say("For a group", channel="telegram:-100:0")
    agent.schedules.add("Call Åsa " + "😀" * 2000, at=due)
    agent.schedules.run_due(due)
    model.will(call("send_mail", to="bo"))
    agent.ask(Incoming("Mail Bo", terms=WEB))
    gave_up = call("task_control", status="blocked", summary="There is no wood.")
    model.will(call("task_start", task="Build the boat"), "Started.", gave_up)
    agent.ask(Incoming("Build it", terms=WEB), "boat")
    agent.work()

    eventually(lambda: len(phone.received) >= 3)
    reminder, approval, task = phone.received
    assert "Call Åsa" in reminder["body"] and reminder["url"] == "/?thread=main"
    assert "send_mail" in approval["body"] and approval["url"] == "/?page=today"
    assert "no wood" in task["body"] and task["url"] == "/?thread=boat"


@pytest.mark.slow
def test_a_forked_agents_reminder_is_pushed_and_opens_that_agent(
    served, agent, open_agent, browser, service
):
    phone, due = subscribed(browser(served), service), datetime.now(UTC) + timedelta(seconds=20)
    agent.fork("garden")
    (fork := open_agent(agent="garden")).schedules.add("Water the fern", at=due)
    agent.forks.wake_due()
    fork.schedules.run_due(due)
    (pushed,) = eventually(lambda: phone.received)
    assert "fern" in pushed["body"] and pushed["url"] == "/?thread=main&agent=garden"


def test_signing_a_device_out_ends_its_pushes_and_no_others(served, agent, browser, service, cli):
    lost, kept = browser(served), browser(served, IPHONE)
    theirs, mine = subscribed(lost, service), subscribed(kept, service)
    (row,) = (line for line in cli("devices").out.splitlines() if "Chrome on Android" in line)
    assert cli("devices", "sign-out", row.split()[0]).code == 0
    agent.say("The locker code is 4417")
    eventually(lambda: mine.received)
    assert theirs.received == [] and lost.get("/config").status_code == 401
    assert files_holding(agent.home.root, theirs.endpoint) == []

    mine.refusals.append(410)
    agent.say("The browser has dropped its subscription")
    eventually(lambda: not cli("devices", "--json").json[0]["notified"])


@pytest.mark.slow
def test_a_push_outlasts_an_outage_and_a_restart_but_not_an_erasure_or_the_token(
    agent, browser, service, open_agent, cli
):
    with serving(agent) as served:
        phone = subscribed(browser(served), service)
        phone.refusals.extend([503, 429])
        agent.say("First")
        eventually(lambda: phone.received)
    agent.forget(agent.preview_forgetting(agent.say("A secret").id))
    agent.say("Second")
    with serving(agent):
        eventually(lambda: "Second" in phone.bodies)
    assert phone.bodies == ["First", "Second"]
    with serving(open_agent(web__token="a new token for all devices")):
        assert cli("devices", "--json").json == []


def test_a_share_waits_for_the_composer_and_another_sites_form_is_refused(
    served, agent, browser, service
):
    phone = browser(served)
    target = phone.get("/manifest.webmanifest").json()["share_target"]
    form = {"data": {"text": "I love pineapple"}, "files": {"files": ("a.txt", b"Hello")}}
    for site in ("cross-site", "same-site"):
        headers = {"Origin": "null", "Sec-Fetch-Site": site}
        assert phone.post(target["action"], **form, headers=headers).status_code == 403
    sheet = {"Origin": "null", "Sec-Fetch-Site": "none"}
    assert browser(served, signed_in=False).post("/share", **form, headers=sheet).status_code == 401
    assert phone.post("/ui/chat/send", **form, headers=sheet).status_code == 403
    name = httpx.URL(phone.post("/share", **form, headers=sheet).headers["location"]).params[
        "shared"
    ]
    assert b"pineapple" in phone.post("/ui/shared", data={"name": name}).content
    assert "Share it again" in phone.post("/ui/shared", data={"name": name}).text
    assert files_holding(agent.home.root, "pineapple") == []

    good = json.loads(service.subscribe(phone.get("/ui/push/key").json()["key"]).json)
    for bad in ({}, good | {"endpoint": "nowhere"}, good | {"keys": {"p256dh": "a", "auth": "b"}}):
        refusal = phone.post("/ui/push/on", data={"subscription": json.dumps(bad)})
        assert "cannot be used" in refusal.text
