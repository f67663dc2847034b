import socket
import socketserver
import threading
from contextlib import suppress

import pytest
from bot_api import OWNER, Refusal, bad, flood, units
from helpers import eventually, files_holding, free_port
from scripted import Say

from everthread.agent.messaging.addresses import ChatAddress
from everthread.agent.messaging.outbox import note

CODE = "\n".join(f"print({n}, '😀')" for n in range(300))
LONG = f"{'Intro 😀 words. ' * 200}\n\n```python\n{CODE}\n```\n\n{'The end 🎉. ' * 250}"


def test_a_long_reply_meets_a_429_and_no_part_is_lost_or_doubled(bot, telegram, model, settled):
    telegram.faults["sendMessage"] += [None, flood(1)]
    bot.agent.say(LONG, channel="owner")
    bot.agent.say("After it.", channel="owner")
    telegram.shown("After it.")
    *parts, last = telegram.sent
    assert len(LONG) > 10_000 and len(parts) >= 3 and last.text == "After it."
    assert all(units(part.text) <= 4096 for part in parts)
    whole = " ".join(part.text for part in parts)
    assert whole.split() == LONG.replace("```python", "").replace("```", "").split()
    blocks = [e["language"] for part in parts for e in part.entities if e["type"] == "pre"]
    assert len(blocks) >= 2 and set(blocks) == {"python"}
    assert telegram.violations == []


def test_a_reply_whose_markup_is_refused_still_arrives(bot, telegram, model):
    telegram.faults["sendMessage"].append(bad("can't parse entities"))
    model.will("**Broken _mark `up, [a link](http://nowhere) and *more*")
    telegram.write("Hi")
    assert telegram.shown("a link").entities == []


@pytest.mark.parametrize(
    ("fault", "arrived"), [("drop after", 1), ("gateway", 1), ("drop before", 0)]
)
def test_an_unknown_outcome_is_shown_and_not_repeated(bot, telegram, cli, fault, arrived):
    telegram.faults["sendMessage"].append(fault)
    message = bot.agent.say("Just once.", channel="owner")
    notice = telegram.shown("may not have reached you")
    assert f"#{message.id}" in notice.text
    assert telegram.texts().count("Just once.") == arrived
    assert "doubt" in cli("telegram").out
    telegram.press(notice, "Send it again")
    telegram.press(notice, "Send it again")
    eventually(lambda: not telegram.updates and not notice.buttons and not bot.post.outbox.unsent())
    assert telegram.texts().count("Just once.") == arrived + 1


def test_a_refusal_for_now_is_retried_in_order(bot, telegram):
    telegram.faults["sendMessage"] += [Refusal(500, "Internal Server Error: restart")] * 3
    telegram.faults["getUpdates"] += ["drop after", "gateway", Refusal(500, "Internal")]
    for text in "abc":
        bot.agent.say(text, channel="owner")
    telegram.write("/help")
    eventually(lambda: len(telegram.sent) == 4)
    assert [text for text in telegram.texts() if len(text) == 1] == ["a", "b", "c"]


def test_a_blocked_bot_keeps_the_message_for_the_owner_to_settle(bot, telegram, cli):
    telegram.blocked.add(OWNER)
    bot.agent.say("Kept.", channel="owner")
    eventually(lambda: len(bot.post.outbox.troubled()) == 2)
    kept = cli("telegram", "status", "--json").json["unsent"][0]
    assert kept["state"] == "failed" and "blocked" in kept["problem"]
    telegram.blocked.clear()
    assert cli("telegram", "settle", kept["id"], "--resend").code == 0
    telegram.shown("Kept.")
    eventually(lambda: not bot.post.outbox.unsent())
    assert "No message in doubt" in cli("telegram", "settle", kept["id"], "--leave").err


def test_what_a_dead_process_was_sending_is_in_doubt(start_bot, open_agent, telegram):
    outbox = (agent := open_agent()).channels.outbox
    owner = ChatAddress("telegram", str(OWNER))
    outbox.add([note("a", owner, "Maybe sent."), note("b", owner, "Not begun.")])
    outbox.begin(outbox.next_for(owner.chat).id)
    start_bot(agent)
    telegram.shown("the bot stopped while sending it")
    assert telegram.texts()[:-1] == ["Not begun."]


def test_a_reply_arrives_though_its_draft_was_deleted(start_bot, telegram, model, monkeypatch):
    monkeypatch.setattr("everthread.agent.messaging.delivery.DRAFT_SECONDS", 0.05)
    model.will(Say("Words", hold=(go_on := threading.Event())))
    start_bot()
    telegram.write("Tell me")
    telegram.sent.remove(telegram.shown("Words …"))
    go_on.set()
    eventually(lambda: telegram.texts() == ["Words"])


def test_a_turn_that_a_restart_cuts_off_is_answered_once(start_bot, telegram, model, monkeypatch):
    monkeypatch.setattr("everthread.agent.messaging.delivery.DRAFT_SECONDS", 0.05)
    model.will(Say("Half", hold=threading.Event()), "The whole reply.")
    first = start_bot()
    telegram.write("Tell me")
    telegram.shown("Half …")
    first.stop()
    first.agent.close()
    second = start_bot(background=True)
    eventually(lambda: telegram.texts() == ["The whole reply."])
    assert [m.text for m in second.agent.threads.history()] == ["Tell me", "The whole reply."]


def test_of_two_bots_on_a_home_one_answers_and_the_other_takes_over(start_bot, telegram, settled):
    first = start_bot()
    telegram.write("One")
    telegram.shown("Noted.")
    second = start_bot()
    settled(first)
    assert len(telegram.called("getMe")) == 1
    first.stop()
    telegram.write("Two")
    eventually(lambda: len(telegram.sent) == 2)
    settled(second)
    assert telegram.texts() == ["Noted.", "Noted."]


def test_what_is_erased_while_it_waits_is_not_sent(start_bot, telegram, home):
    telegram.chaos = lambda method: flood(1) if method == "sendMessage" else None
    bot = start_bot()
    bot.agent.say("The code is zq4417.", channel="owner")
    telegram.write("/recall zq4417")
    eventually(lambda: len(bot.post.outbox.unsent()) == 2 and not bot.post.updates.waiting())
    bot.agent.forget(bot.agent.preview_forgetting(matching="zq4417"))
    assert files_holding(home, "zq4417") == []
    telegram.chaos = lambda method: None
    eventually(lambda: not bot.post.outbox.unsent())
    assert telegram.texts() == ["[Not sent: something was erased while this waited.]"]


def test_files_go_out_as_photos_or_documents(bot, telegram):
    files = {"plot.png": b"\x89PNG data", "odd.jpg": b"not an image", "notes.txt": b"text"}
    for name, data in files.items():
        (bot.agent.home.workspace / name).write_bytes(data)
    bot.agent.say("Here.", channel="owner", files=[bot.agent.home.workspace / n for n in files])
    eventually(lambda: len(telegram.sent) == 4)
    methods = ["sendPhoto", "sendDocument", "sendDocument"]
    expected = [(method, *file) for method, file in zip(methods, files.items(), strict=True)]
    assert [each.file for each in telegram.sent[1:]] == expected


def test_a_proxy_is_used_and_its_outage_puts_nothing_in_doubt(start_bot, telegram, caplog):
    port, tunnels = free_port(), []

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            tunnels.append(self.request.recv(4096).split()[1].decode())
            api = socket.create_connection(("127.0.0.1", int(telegram.url.rpartition(":")[2])))
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=pour, args=(api, self.request), daemon=True).start()
            with api:
                pour(self.request, api)

    def pour(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    bot = start_bot(telegram__proxy=f"http://me:proxy-word@127.0.0.1:{port}")
    bot.agent.say("Through it.", channel="owner")
    eventually(lambda: "Trying again" in caplog.text)
    with socketserver.ThreadingTCPServer(("127.0.0.1", port), Tunnel) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        telegram.shown("Through it.")
        bot.stop()
        proxy.shutdown()
    assert set(tunnels) == {telegram.url.removeprefix("http://")}
    assert "proxy-word" not in caplog.text and "loopback-secret" not in caplog.text


def test_a_refused_chat_does_not_hold_up_what_follows(bot, telegram):
    telegram.faults["sendMessage"].append(bad("chat not found"))
    bot.agent.say("First.", channel="owner")
    bot.agent.say("Second.", channel="owner")
    telegram.shown("could not be sent to you (Bad Request: chat not found)")
    telegram.shown("Second.")
