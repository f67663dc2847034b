"""What every channel promises. Each service has a driver, listed in conftest.py."""

import io
import threading
import wave

import pytest
from channel_driver import GROUP, OWNER, STRANGER
from helpers import eventually
from scripted import Say
from toolkit import call, with_mail
from websites import Site

from everthread.models.whisper import decode

pytestmark = pytest.mark.slow


def said(agent, thread="main"):
    return [message.text for message in agent.threads.history(thread)]


def one_second():
    with wave.open(sound := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(b"\0\x10\0\xf0" * 4000)
    return sound.getvalue()


def test_only_whoever_sends_the_code_is_served_and_may_give_commands(chat, serve, cli):
    agent = serve(chat, paired=False)
    chat.write("Let me in", by=STRANGER)
    code = cli("channels", "pair", chat.name, "--json").json["code"]
    chat.write(f"/start {code}")
    chat.shown("We are paired")
    chat.write(f"/start {code}", by=STRANGER)
    chat.write("/remember The owner is Sam", by=STRANGER)
    chat.write("/remember My bike is green")
    chat.shown("My bike is green")
    chat.write("Привет 👋")
    chat.shown("Noted.")
    assert said(agent)[-2:] == ["Привет 👋", "Noted."]
    assert [fact.text for fact in agent.memory.known()] == ["My bike is green"]
    assert {each.place for each in chat.seen()} == {OWNER}
    assert cli("channels", "--json").json[chat.name]["owners"] == [chat.owner_id]


def test_a_slow_reply_grows_in_one_message(chat, serve, model, monkeypatch):
    if not chat.streams:
        pytest.skip("the service cannot edit a message")
    monkeypatch.setattr("everthread.agent.messaging.delivery.DRAFT_SECONDS", 0.05)
    model.will(Say("The first words", hold=(go_on := threading.Event())))
    serve(chat)
    chat.write("Tell me")
    chat.shown("The first words …")
    go_on.set()
    eventually(lambda: chat.texts() == ["The first words"])
    assert "The first words …" in chat.seen()[0].earlier


def test_a_long_reply_and_files_arrive_whole_and_a_file_is_read(chat, serve, model):
    agent = serve(chat)
    chat.attach("заметки.txt", b"The boiler code is zq4417", text="Keep this")
    chat.shown("Noted.")
    assert "zq4417" in model.prompt and "Keep this" in said(agent)[0]

    words = [f"слово{number}😀" for number in range(1500)]
    (table := agent.home.workspace / "счёт.csv").write_bytes(b"a,b\n1,2\n")
    agent.say(" ".join(words), channel="owner", files=[table])
    assert chat.files() == [("счёт.csv", b"a,b\n1,2\n")]
    assert [word for text in chat.texts() for word in text.split() if "слово" in word] == words


def test_a_voice_note_is_heard_and_answered_aloud(chat, serve, model):
    with Site() as site:
        site.pages["/audio/transcriptions"] = {"text": "Is the ferry on time?"}
        site.pages["/audio/speech"] = one_second()
        aloud = {f"{chat.name}__voice_replies": True} if chat.speaks else {}
        serve(chat, speech__base_url=site.url, voice__base_url=site.url, **aloud)
        chat.attach("voice.ogg", b"OggS\0\2 sound", voice=True)
        chat.shown("Noted.")
        assert "Is the ferry on time?" in model.prompt
        if chat.speaks:
            [(_, note)] = chat.files()
            assert len(decode(note)) == pytest.approx(16_000, rel=0.05)


def test_only_the_owner_approves_a_call_and_it_is_made_once(chat, serve, model):
    mails = with_mail(serve(chat))
    model.will(call("send_mail", to="bo"), "Noted.", "Bo has it.")
    chat.write("Mail Bo")
    card = chat.shown("Allow send_mail?")
    chat.choose(card, "Allow once", by=STRANGER)
    chat.write("One moment")
    chat.shown("Noted.")
    assert mails == []
    chat.choose(card, "Allow once")
    chat.shown("Bo has it.")
    chat.shown("send_mail: allowed.")
    assert mails == [("bo", "")]


def test_a_group_is_answered_when_it_asks_and_learns_nothing_private(chat, serve, model):
    if GROUP not in chat.places:
        pytest.skip("the service has no groups")
    agent = serve(chat)
    agent.memory.remember("My locker code is 4417")
    chat.write("just chatting", by=STRANGER, place=GROUP, mention=False)
    chat.write("/recall locker code", by=STRANGER, place=GROUP)
    for person in (STRANGER, OWNER):
        model.will(f"To the {person}.")
        chat.write("what is the locker code?", by=person, place=GROUP)
        assert chat.shown(f"To the {person}.").place == GROUP
        assert "code is 4417" not in model.prompt and "chatting" not in model.prompt
    chat.write("/recall locker code", place=GROUP)
    assert chat.shown("4417").place == OWNER
    assert chat.texts(GROUP) == ["To the stranger.", "To the owner."]
    [thread] = [each.name for each in agent.threads.all() if each.name != "main"]
    first = agent.threads.history(thread)[0]
    assert (first.text, first.role) == ("what is the locker code?", "other")


def test_what_came_or_fell_due_while_it_was_stopped_is_handled_once(chat, serve, model, open_agent):
    model.will(call("schedule_add", text="Water the *fern*", every="1h"), "It is set.", "Back.")
    agent = serve(chat)
    chat.write("Remind me hourly to water the fern")
    chat.shown("It is set.")
    eventually(lambda: not agent.channels.outbox.unsent())
    serve.stop()
    with open_agent() as alone:
        alone.schedules.run_due(alone.schedules.all()[0].next_run)
    chat.write("Still there?")
    agent = serve(chat)
    chat.shown("Back.")
    assert chat.texts() == ["It is set.", "Reminder: Water the *fern*", "Back."]
    assert said(agent).count("Still there?") == 1
