"""The real command on a real X server, dialling the real server."""

import io
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

import httpx
import psutil
import pytest
from desktops import lacking, process, sound_server, spoken, utterances, window, x_server
from helpers import COMMAND, eventually, files_holding, free_port, missing
from PIL import Image
from scripted import Say
from serving import QUIET, serving
from toolkit import attended, call, offered

from everthread.config.paths import Home
from everthread.features.companion.desktop.switches import Switches
from everthread.features.companion.protocol import DesktopRequest

pytestmark = pytest.mark.slow

HOTEL = "Hotel Aurora in Porto\nDouble room with breakfast, 96 euros a night."


@pytest.fixture(scope="module")
def x11():
    if absent := lacking("Xvfb", "openbox", "tesseract", "xclip", "espeak-ng", "pulseaudio"):
        missing(f"Install {', '.join(absent)} to run the companion's tests.")
    if not find_spec("mss"):
        missing("Install the extra `companion` to run its tests.")
    with x_server("1280x800") as names, pytest.MonkeyPatch.context() as patch:
        for name, value in names.items():
            patch.setenv(name, value)
        yield


@pytest.fixture
def desk(x11, tmp_path):
    return Switches(Home(tmp_path / "desk"))


def switch(desk, **changes):
    with desk.changing() as settings:
        vars(settings).update(changes)


@contextmanager
def companion(desk):
    command = [*COMMAND, "--home", desk.folder.parent, "companion"]
    with process(*command, stderr=subprocess.PIPE) as running:
        yield running


def captured(agent):
    return "\n".join(row.text for row in agent.companions.captures.between())


@contextmanager
def shown_display():
    from everthread.features.companion.desktop.display import DesktopScreen

    display = DesktopScreen()
    try:
        yield display
    finally:
        display.close()


def test_the_screen_is_remembered_offline_and_arrives_once_until_the_token_is_revoked(
    agent, desk, cli, home
):
    port, at_desk = free_port(), ("--home", desk.folder.parent, "companion")
    token = cli("companion", "token", "laptop").out
    with serving(agent, port) as served:
        assert "does not accept" in cli(*at_desk, "connect", served.url, stdin=served.token).err
        assert cli(*at_desk, "connect", served.url, stdin=token).code == 0
        bearer = {"Authorization": f"Bearer {token.strip()}"}
        for path in ("/", "/v1/models", "/mcp", "/events"):
            assert httpx.get(served.url + path, headers=bearer, trust_env=False).status_code == 401
    assert files_holding(home, token.strip()) == []
    cli(*at_desk, "on", "screen")
    spool = desk.folder / "spool"

    with companion(desk) as running, shown_display() as display:
        eventually(lambda: "Everthread companion" in [x.title for x in display.windows()])
        with window("Browser", "Aurora", f"{HOTEL}\nPassword: tulip4471x"):
            eventually(lambda: files_holding(spool, "96 euros"))
        assert files_holding(spool, "tulip") == []
        (waiting,) = spool.glob("*.json")
        shutil.copy(waiting, waiting.with_name(f"9{waiting.name[1:]}"))
        with serving(agent, port):
            eventually(lambda: not [*spool.glob("*.json")])
            (hit,) = agent.memory.recall("What was that hotel I looked at today?")
            assert hit.text.startswith('On screen in Browser, "Aurora":\nHotel Aurora in Porto')
            assert cli("companion", "list", "--json").json[0]["state"] == "on: screen"
            cli(*at_desk, "pause")
            eventually(lambda: agent.companions.links.all()[0].describe() == "paused")
            cli("companion", "revoke", "laptop")
            assert running.wait(60) == 1
        assert "does not accept" in running.stderr.read()


def read_all(display, desk):
    from everthread.features.companion.desktop.screen import ScreenReader

    reader, texts = ScreenReader(display), []
    for _ in range(4):
        if capture := reader.look(desk.now()):
            texts.append(capture.text)
        time.sleep(0.2)
    return "\n".join(texts)


def test_password_managers_and_listed_applications_are_not_read_even_where_they_overlap(desk):
    switch(desk, never=["diary"])
    with shown_display() as display, window("Browser", "Aurora", HOTEL):
        below = eventually(display.front)
        assert "96 euros" in read_all(display, desk)
        for app in ("KeePassXC", "Diary"):
            with window(app, "Home", "Marrowbone", "300x200+100+400"):
                eventually(lambda: (front := display.front()) and front.title == "Home")
                assert read_all(display, desk) == ""
                assert display.picture(desk.now()).getpixel((250, 500)) == (128, 128, 128)
                over = display.picture(desk.now(), below)
                assert over.getpixel((250 - below.box[0], 500 - below.box[1])) == (128, 128, 128)


@pytest.mark.parametrize("private", [False, True])
def test_chromium_is_read_unless_its_window_is_private(desk, tmp_path, private):
    if lacking("chromium"):
        missing("Install Chromium to run the browser tests.")
    (page := tmp_path / "page.html").write_text(f"<title>Aurora</title><p>{HOTEL}")
    flags = [*QUIET, f"--user-data-dir={tmp_path / 'profile'}", "--window-size=1100,600"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    flags += ["--incognito"] if private else []
    with (
        shown_display() as display,
        process("chromium", *flags, page.as_uri(), stderr=subprocess.DEVNULL),
    ):
        front = eventually(lambda: (x := display.front()) and "Aurora" in x.title and x)
        if private:
            with window("Clock", "Clock", place=f"300x90+{front.box[2] - 300}+{front.box[1]}"):
                assert not display.may_read(front, desk.now())  # Its toolbar is covered.
            eventually(lambda: read_all(display, desk) or display.is_hidden(front, desk.now()))
            assert display.is_hidden(front, desk.now())
        else:
            eventually(lambda: "96 euros" in read_all(display, desk))


@pytest.fixture
def ask(desk):
    from everthread.features.companion.desktop.hands import Hands

    switch(desk, abilities=["look", "input", "clipboard", "files", "commands"])
    with shown_display() as display:

        def carry_out(limits=None, **action):
            request = DesktopRequest.model_validate({"action": action, **(limits or {})})
            return Hands(desk, display).carry_out(request)

        yield carry_out


def test_hands_look_click_and_type_in_the_window_that_is_named(ask):
    with (
        window("Editor", "Letter") as editor,
        window("KeePassXC", "Vault", place="200x100+1000+500"),
    ):
        looked = ask(do="screenshot")
        assert "Editor: Letter" in looked.output
        assert "Vault" not in looked.output
        assert Image.open(io.BytesIO(looked.picture)).size == (1280, 800)
        assert ask(do="type", window="Vault", text="x").outcome == "refused"
        assert ask(do="click", window="Letter", x=1100, y=550).outcome == "refused"
        assert ask(do="click", window="Letter", x=300, y=400).outcome == "done"
        assert editor.stdout.readline() == "click 300 400\n"
        assert ask(do="type", window="Letter", text="Dear Ana!").outcome == "done"
        assert ask(do="press", window="Letter", text="ctrl+s").outcome == "done"
        assert editor.stdout.readline() == "'Dear Ana!'\n"
    assert ask(do="clipboard", text="Grüße").outcome == "done"
    eventually(lambda: ask(do="clipboard").output == "Grüße")


def test_files_are_confined_to_the_granted_folders(ask, desk, tmp_path):
    (granted := tmp_path / "granted").mkdir()
    (tmp_path / "outside.txt").write_text("outside")
    (granted / "link").symlink_to(tmp_path / "outside.txt")
    switch(desk, folders=[granted, desk.folder])
    assert ask(do="file", path=str(granted / "a.txt"), text="é" * 50).outcome == "done"
    read = ask({"output_chars": 10}, do="file", path=str(granted / "a.txt"))
    assert (read.output, read.is_cut) == ("é" * 10, True)
    for path in (granted / "link", granted / "../outside.txt", desk.folder / "settings.json"):
        assert ask(do="file", path=str(path)).outcome == "refused"
        assert ask(do="file", path=str(path), text="x").outcome == "refused"


def test_a_command_is_held_to_its_limits_and_runs_at_most_once(ask, desk, tmp_path):
    flood = "import os; print(os.getpid())\nwhile True: print('y' * 999)"
    stopped = ask(
        {"seconds": 3, "output_chars": 200}, do="run", command=[sys.executable, "-c", flood]
    )
    assert (stopped.outcome, len(stopped.output), stopped.is_cut) == ("stopped", 200, True)
    assert not psutil.pid_exists(int(stopped.output.split("\n")[1]))

    append = {"do": "run", "command": ["sh", "-c", f"echo x >> {tmp_path}/log"]}
    assert [ask({"id": "a" * 32}, **append).outcome for _ in range(2)] == ["done", "refused"]
    for change in ({"paused": True}, {"paused": False, "abilities": []}):
        switch(desk, **change)
        assert ask(**append).outcome == "refused"
    assert (tmp_path / "log").read_text() == "x\n"


def test_a_change_waits_for_approval_in_any_process_and_each_channel_is_transcribed(
    model, open_agent, desk, cli, tmp_path, monkeypatch
):
    agent, terminal = (
        open_agent(speech__name="openai/whisper-tiny", speech__language="en"),
        open_agent(),
    )
    with ExitStack() as held:
        socket = held.enter_context(sound_server())
        eventually(socket.exists)
        monkeypatch.setenv("PULSE_SERVER", f"unix:{socket}")
        url, token = held.enter_context(serving(agent)).url, agent.companions.links.add("laptop")
        abilities = ["commands", "microphone", "meeting"]
        switch(desk, url=url, token=token, abilities=abilities, headset="Headset")
        held.enter_context(companion(desk))
        eventually(agent.companions.links.all()[0].status)

        model.will(call("desktop_run", command=["touch", str(tmp_path / "made")]), Say("Done."))
        terminal.submit(attended("Make the file."))
        (asked,) = eventually(terminal.approvals.pending)
        assert "desktop_file" not in offered(model)
        assert not (tmp_path / "made").exists()
        terminal.approvals.answer(asked.id, "run")
        eventually(lambda: terminal.work() or "Exit code 0" in model.prompt)
        assert (tmp_path / "made").exists()

        def recorders():
            return subprocess.check_output(["pactl", "list", "short", "source-outputs"]).count(
                b"native"
            )

        eventually(lambda: recorders() == 2)
        for device, words in (
            ("mouth", "My sister lives in London."),
            ("speakers", "I have two dogs."),
        ):
            subprocess.run(["paplay", "-d", device], input=spoken(words), check=True)
            time.sleep(3)
        eventually(lambda: len(agent.companions.captured()) >= 2, 240)
        switch(desk, paused=True)
        eventually(lambda: recorders() == 0)

    assert "The owner, aloud:\nMy sister" in captured(agent)
    assert "Heard in a call, speaker unknown:\nI have" in captured(agent)


def test_no_voice_is_the_owners_unless_it_is_near_and_alone_on_their_headset(x11):
    def is_owners(decibels=0, *, is_headset=True, **more):
        (heard,) = utterances(spoken("I am allergic to peanuts."), decibels, **more)
        return heard.capture("microphone", is_headset=is_headset).is_owners

    assert is_owners()
    assert not is_owners(is_headset=False)
    assert not is_owners(-20)
    assert not is_owners(meeting_speaks=True)
