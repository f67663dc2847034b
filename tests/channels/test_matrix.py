"""What is particular to Matrix, against a real Synapse."""

import secrets

import nio
import pytest
from channel_driver import GROUP, OWNER, STRANGER
from helpers import eventually, files_holding
from matrix_driver import PASSWORD

pytestmark = pytest.mark.slow


@pytest.fixture
def chat(open_chat):
    return open_chat("matrix")


def test_replies_are_encrypted_formatted_and_ring_nobody(chat, serve, model):
    model.will("**Hello** @room <b>x</b> ![cat](https://example.org/cat.png)", "The second.")
    serve(chat)
    chat.write("Hi")
    reply = chat.shown("Hello").raw
    content = reply["content"]
    assert content["formatted_body"].startswith("<p><strong>Hello</strong> @room &lt;b&gt;x")
    assert "<img" not in content["formatted_body"] and content["m.mentions"] == {}
    chat.write("Meaning?", **{"m.relates_to": {"m.in_reply_to": {"event_id": reply["event_id"]}}})
    chat.shown("The second.")
    assert f"being replied to, from {chat.bot_id}" in model.prompt
    assert chat.sealed == [True, True]


def test_an_edit_redoes_the_turn_and_a_thread_is_answered_in_it(chat, serve, model):
    model.will("One.", "Two.", "In the thread.")
    agent = serve(chat)
    first = chat.write("My code is 4417")
    chat.shown("One.")
    eventually(lambda: not agent.runs.all(active=True))
    edit = {"m.relates_to": {"rel_type": "m.replace", "event_id": first}}
    chat.write("* 4471", **edit, **{"m.new_content": {"msgtype": "m.text", "body": "It is 4471"}})
    chat.shown("Two.")
    assert [each.text for each in agent.threads.history()] == ["It is 4471", "Two."]
    thread = {"rel_type": "m.thread", "event_id": first}
    chat.write("Aside", **{"m.relates_to": thread})
    assert chat.shown("In the thread.").raw["content"]["m.relates_to"] == thread


def test_a_room_stops_being_private_when_someone_else_comes_in(chat, serve, model):
    agent = serve(chat)
    chat.write("Hi")
    chat.shown("Noted.")
    chat.invite(OWNER, chat.people[STRANGER].user_id)
    chat.write(f"{chat.bot_id} what do you know of me?")
    assert chat.shown("I do not answer in that group").place == "new"
    agent.say("Your test results are in.", channel="owner")
    assert chat.shown("test results").place == "new"
    assert chat.texts() == ["Noted."] and all(chat.sealed) and len(model.asked()) == 1


def test_a_plain_room_with_a_bridges_bot_is_private(chat, serve, model):
    serve(chat, matrix__bridge_ids=[chat.register("bridge")])
    chat.new_room("portal", ["bridge"], encrypted=False)
    chat.invite("portal", chat.bot_id)
    chat.write("Connected to WhatsApp", by="bridge", place="portal")
    chat.write("Hello from afar", place="portal", mention=False)
    assert chat.shown("Noted.").place == "portal"
    assert "Connected" not in model.prompt


def test_a_message_whose_key_never_comes_is_reported(chat, serve, monkeypatch):
    monkeypatch.setattr("everthread.agent.messaging.adapters.matrix_client.KEY_WAIT_SECONDS", 0.5)
    monkeypatch.setattr("everthread.agent.messaging.adapters.matrix_client.POLL_SECONDS", 1)
    serve(chat)
    owner = chat.people[OWNER]
    sealed = dict.fromkeys(["sender_key", "ciphertext", "session_id", "device_id"], "AAAA")
    sealed["algorithm"] = "m.megolm.v1.aes-sha2"
    for place in (GROUP, OWNER):
        request = nio.Api.room_send(
            owner.access_token, chat.rooms[place], "m.room.encrypted", sealed, secrets.token_hex()
        )
        assert chat.thread.run(owner.send(*request)).status == 200
    assert chat.shown("Please send it again").place == OWNER


def test_set_up_tries_the_password_and_an_export_holds_no_key(chat, serve, cli, home, tmp_path):
    assert "Matrix refused" in cli("accounts", "connect", "matrix", "password=wrong").err
    assert chat.bot_id in cli("accounts", "connect", "matrix", "password=-", stdin=PASSWORD).out
    assert "https://" in cli("accounts", "connect", "matrix", "homeserver=http://example.org").err
    serve(chat)
    serve.stop()
    assert f"Matrix accepts {chat.bot_id}" in " ".join(cli("doctor").out.split())
    assert cli("export", tmp_path / "out").code == 0
    assert files_holding(home, "syt_")  # Synapse's tokens begin so.
    assert (
        files_holding(tmp_path / "out", "syt_") == files_holding(tmp_path / "out", PASSWORD) == []
    )
