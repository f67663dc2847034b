"""The installed app and the voice, in Chromium."""

import asyncio
import io
import json
import re
import shutil
import subprocess
import threading
import wave
from base64 import b64decode
from contextlib import contextmanager

import pytest
import zxingcpp
from helpers import eventually, missing
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from push_service import PushService
from scripted import Say
from serving import QUIET, browsing, open_view, serving
from websites import Site

from everthread.models.speech import transcribe

pytestmark = pytest.mark.slow

# Chromium would ask Google's push service for the subscription.
SUBSCRIBE = "(made) => void (PushManager.prototype.subscribe = async () => JSON.parse(made))"
# Notes each sound that is played, and when the output is cut.
LISTEN = """() => {
    window.played = [];
    const { start } = AudioBufferSourceNode.prototype, { disconnect } = GainNode.prototype;
    AudioBufferSourceNode.prototype.start = function (at) {
        const samples = Int16Array.from(this.buffer.getChannelData(0), (each) => each * 30000);
        played.push([this.buffer.sampleRate, new Uint8Array(samples.buffer).toBase64()]);
        start.call(this, at);
    };
    GainNode.prototype.disconnect = function () { window.isCut = true; disconnect.call(this); };
}"""


@contextmanager
def phone_with_a_profile(folder):
    """A private window can neither install an app nor show notifications."""
    with sync_playwright() as playwright:
        context = playwright.chromium.launch_persistent_context(
            folder,
            executable_path=shutil.which("chromium") or missing("Install Chromium."),
            args=QUIET,
            viewport={"width": 390, "height": 800},
            permissions=["notifications"],
        )
        context.set_default_timeout(90_000)
        expect.set_options(timeout=60_000)
        try:
            yield context.pages[0]
        finally:
            context.close()


def test_a_phone_pairs_installs_is_notified_shares_and_is_signed_out(model, open_agent, tmp_path):
    agent = open_agent(recall__enabled=False, web__hosts=["agent.localhost"])
    with (
        PushService() as service,
        Site() as other_site,
        serving(agent) as served,
        phone_with_a_profile(tmp_path / "profile") as phone,
    ):
        assert "HTTPS address" in served.client.post("/ui/devices/pair").text
        url = served.url.replace("127.0.0.1", "agent.localhost")
        paired = served.client.post("/ui/devices/pair", headers={"Host": url.partition("//")[2]})
        phone.set_content(paired.json()["sheet"])
        picture = Image.open(io.BytesIO(phone.get_by_role("img").screenshot()))
        phone.goto(zxingcpp.read_barcode(picture).text)
        phone.get_by_role("button", name="Sign in").click()
        expect(phone.get_by_label("Message", exact=True)).to_be_enabled()

        tools = phone.context.new_cdp_session(phone)
        assert tools.send("Page.getAppManifest")["url"] == f"{url}/manifest.webmanifest"
        assert tools.send("Page.getInstallabilityErrors")["installabilityErrors"] == []

        subscriber = service.subscribe(served.client.get("/ui/push/key").json()["key"])
        workers = []
        tools.on(
            "ServiceWorker.workerRegistrationUpdated",
            lambda news: workers.extend(news["registrations"]),
        )
        tools.send("ServiceWorker.enable")
        view = open_view(phone, "settings/devices")
        phone.evaluate(SUBSCRIBE, subscriber.json)
        view.get_by_role("button", name="Turn on notifications").click()
        expect(view).to_contain_text("gets notifications")
        agent.say("Water the <b>fern</b>")
        pushed = json.dumps(eventually(lambda: subscriber.received)[0])
        worker = {"origin": url, "registrationId": workers[0]["registrationId"]}
        tools.send("ServiceWorker.deliverPushMessage", {**worker, "data": pushed})
        shown = """async () => (await (await navigator.serviceWorker.ready).getNotifications())
            .map((each) => [each.body, each.data])"""
        assert eventually(lambda: phone.evaluate(shown)) == [
            ["Water the <b>fern</b>", "/?thread=main"]
        ]
        assert phone.evaluate("caches.keys()") == []

        form = f"""<meta charset=utf-8>
            <form method=post enctype=multipart/form-data action="{url}/share">
            <input name=title value=Soup><input name=text value="Soup, from Åsa">
            <input name=url value="https://soup.example/1"><input name=files type=file>
            <button>Share</button>"""
        other_site.pages["/"] = form
        phone.goto(other_site.url)
        phone.get_by_role("button", name="Share").click()
        expect(phone.locator("body")).to_contain_text("other sites are refused")
        phone.goto(f"{url}/healthz")
        phone.set_content(form)
        (tmp_path / "soup.txt").write_text("Leeks")
        phone.locator("[type=file]").set_input_files(tmp_path / "soup.txt")
        phone.get_by_role("button", name="Share").click()
        box = phone.get_by_label("Message", exact=True)
        expect(box).to_have_value("Soup, from Åsa\nhttps://soup.example/1")
        expect(phone.get_by_label("Remove soup.txt")).to_be_visible()
        assert model.asked() == []

        listed = served.client.get("/ui/view/settings/devices").text
        (device,) = re.findall(r'name="id" value="(\w+)"', listed)
        served.client.post("/ui/devices/sign-out", data={"id": device})
        expect(phone.get_by_role("button", name="Sign in")).to_be_visible()


def test_holding_talks_the_reply_is_heard_as_it_comes_and_stop_ends_it(model, open_agent, tmp_path):
    if not shutil.which("espeak-ng"):
        missing("Install espeak-ng to test speech.")
    agent = open_agent(
        recall__enabled=False, speech__name="openai/whisper-base", speech__language="en"
    )
    said = tmp_path / "said.wav"
    subprocess.run(["espeak-ng", "-s", "140", "-w", said, "Where is my telephone?"], check=True)
    microphone = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    microphone.append(f"--use-file-for-fake-audio-capture={said}")
    model.will(
        Say("It is in the **kitchen**, by the window. And", hold=(held := threading.Event()))
    )
    with serving(agent) as served, browsing(served, flags=microphone) as page:
        expect(page.get_by_label("Message", exact=True)).to_be_enabled()
        page.evaluate(LISTEN)
        button, stop = (page.get_by_role("button", name=n) for n in ("Hold to talk", "Stop"))

        page.keyboard.down("Control")
        page.keyboard.down("Space")
        expect(button).to_have_attribute("aria-pressed", "true")
        page.wait_for_timeout(4500)  # The sentence is said twice in that time.
        page.keyboard.up("Space")
        page.keyboard.up("Control")
        ((rate, samples),) = eventually(lambda: page.evaluate("played"), 180)
        expect(page.locator(".et-message.user")).to_contain_text("telephone")
        assert not page.evaluate("window.isCut")
        stop.click()
        assert page.evaluate("window.isCut")
        expect(stop).to_be_hidden()
        held.set()

        agent.say("One more thing.")
        last = page.locator(".et-message", has_text="One more thing.")
        last.get_by_role("button", name="Read aloud").click()
        eventually(lambda: page.evaluate("played.length") == 2)
        expect(stop).to_be_hidden()

        page.route("**/ui/voice/talk*", lambda route: route.abort())
        button.hover()
        page.mouse.down()
        expect(button).to_have_attribute("aria-pressed", "true")
        page.wait_for_timeout(700)
        page.mouse.up()
        expect(page.get_by_label("Remove voice.webm")).to_be_visible()

    with wave.open(sound := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(b64decode(samples))
    heard = asyncio.run(transcribe(agent.settings, sound.getvalue(), "heard.wav")).lower()
    assert "kitchen" in heard and "window" in heard
