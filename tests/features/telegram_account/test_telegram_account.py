"""The owner's own Telegram account, with the real client on a stand-in for the service."""

import json
from datetime import timedelta

import mtproto
import pytest
from mtproto import FAMILY, MAX, ME, SAM, SERVICE
from serving import browsing, open_view, serving
from telegram_account_driver import ACCOUNT, sign_in
from telethon import types
from telethon.sessions import StringSession
from toolkit import attended, call, offered, results

from everthread.config.errors import EverthreadError
from everthread.tools.telegram_account import session_file

pytestmark = pytest.mark.slow
TYPED = {key: str(value) for key, value in ACCOUNT.items()}


@pytest.fixture
def telegram(monkeypatch):
    server = mtproto.Telegram()
    # A new session would dial the real service.
    monkeypatch.setattr(
        "everthread.tools.telegram_account.StringSession",
        lambda saved: StringSession(saved or server.new_session()),
    )
    server.write("The ferry leaves at nine")
    server.write("Who has the key?", SAM, FAMILY)
    yield server
    server.stop()


@pytest.fixture
def agent(telegram, home, model, open_agent):
    follow = {"telegram_account__follow": ["@max_user", "family"]}
    return open_agent(recall__effort="fast", **sign_in(telegram, home), **follow)


def sync(agent):
    return agent.features["telegram_account"].sync()


def held(agent, chat):
    found = agent.memory.threads.history(f"Telegram: {chat}", 500)
    return [(each.text, each.origin, each.speaker) for each in found]


def send(agent, model, to="@max_user"):
    model.script["chat"].append(call("telegram_send", to=to, text="I am late"))
    return results(list(agent.stream(attended("Tell Max"))))


def test_picked_chats_reach_memory_once_and_others_words_stay_theirs(agent, telegram, tmp_path):
    telegram.write("Not followed", SAM)
    mine = telegram.write("I will be there", ME, MAX)
    origin = types.MessageFwdHeader(mtproto.now(), from_id=types.PeerUser(SAM))
    telegram.write("I am vegan", ME, MAX, fwd_from=origin)
    for number in range(230):
        telegram.write(f"line {number}", SAM, FAMILY)
    assert (sync(agent), sync(agent)) == (234, 0)
    assert held(agent, "Max") == [
        ("The ferry leaves at nine", "other", "Max"),
        ("I will be there", "owner", "Ever"),
        ("I am vegan", "other", "Sam"),
    ]
    telegram.title = "Renamed"
    telegram.write("Still here", SAM, FAMILY)
    assert sync(agent) == 1 and len(held(agent, "Family")) == 232

    line = {"id": mine.id, "type": "message", "from": "Ever", "text": mine.message}
    line |= {"date": mine.date.isoformat()[:19], "date_unixtime": str(int(mine.date.timestamp()))}
    line |= {"from_id": f"user{ME}", "text_entities": []}
    export = {"name": "Max", "type": "personal_chat", "id": MAX, "messages": [line]}
    (path := tmp_path / "result.json").write_text(json.dumps(export))
    assert agent.memory.import_file(path).imported == 0
    assert not telegram.sent and not any("Read" in each for each in telegram.asked)


def test_only_the_last_month_is_taken_and_sign_in_codes_never(agent, telegram):
    telegram.history[MAX][0].date -= timedelta(days=40)
    telegram.write("New")
    telegram.write("Login code: 13579", SERVICE)
    agent.config.set("telegram_account.follow", '["Telegram", "Max"]')
    assert sync(agent) == 1 and held(agent, "Max") == [("New", "other", "Max")]
    assert "cannot follow “Telegram”" in agent.threads.history("main")[-1].text


def test_a_send_waits_for_approval_and_is_not_the_owners_word(agent, telegram, model):
    send(agent, model)
    assert not telegram.sent
    [asked] = agent.approvals.pending()
    agent.approvals.submit(asked.id, "once")
    agent.work()
    assert [(each.chat, each.message.message) for each in telegram.sent] == [(MAX, "I am late")]
    sync(agent)
    assert held(agent, "Max")[-1] == ("I am late", "other", "The agent")


def test_a_send_in_doubt_is_not_doubled_by_a_retry_after_a_restart(
    agent, telegram, model, open_agent
):
    agent.approvals.allow("telegram_send")
    assert "Only these chats" in send(agent, model, "@sam_user")[0]
    telegram.chaos = lambda name: "time out" if name == "SendMessage" else None
    with pytest.MonkeyPatch.context() as patch:  # The library's own retry would settle it.
        patch.setattr("telethon.client.users.retry_range", lambda _: [1])
        assert "may have been sent" in send(agent, model)[0]
    agent.close()
    telegram.chaos, agent = lambda _: None, open_agent()
    assert "not sent twice" in send(agent, model)[0] and len(telegram.sent) == 1
    assert send(agent, model) == ["Sent."] and len(telegram.sent) == 2


def test_a_flood_wait_is_kept_across_a_restart(agent, telegram, open_agent):
    telegram.chaos = lambda name: 600 if name == "GetHistory" else None
    for each in (agent, open_agent()):
        with pytest.raises(EverthreadError, match="asks to wait"):
            sync(each)
    assert telegram.asked.count("GetHistory") == 1


def test_sign_in_keeps_no_password_and_no_copy_holds_the_session(
    telegram, model, open_agent, cli, tmp_path
):
    agent, telegram.password = open_agent(), "two-step-secret"
    list(agent.stream("Hello"))
    assert "telegram_send" not in offered(model)
    typed = TYPED | {"password": telegram.password, "follow": "Family"}
    assert mtproto.PHONE in agent.accounts.connect("telegram_account", typed).asks
    with pytest.raises(EverthreadError, match="code entered was invalid"):
        agent.accounts.finish_sign_in("telegram_account", "11111")
    done = agent.accounts.finish_sign_in("telegram_account", "24 680")
    assert done.summary == "Signed in as Ever, following Family. Saved."
    assert telegram.password not in agent.home.config.read_text()
    assert "following Family" in " ".join(cli("doctor").out.split())

    path = session_file(agent.home)
    secret = path.read_bytes().split()[1]
    assert path.stat().st_mode & 0o077 == 0
    for command in (["export", tmp_path / "out"], ["backup"], ["backup", tmp_path / "copy"]):
        assert cli(*map(str, command)).code == 0
    assert [x for x in tmp_path.rglob("*") if x.is_file() and secret in x.read_bytes()] == [path]

    agent.accounts.disconnect("telegram_account")
    assert not path.exists() and not telegram.signed_in


def test_the_terminal_asks_for_the_code_and_doctor_sees_an_ended_session(telegram, cli):
    typed = [f"{key}={value}" for key, value in TYPED.items()]
    done = cli("accounts", "connect", "telegram_account", *typed, stdin=f"{mtproto.CODE}\n")
    assert "Signed in as Ever" in done.out
    telegram.signed_in.clear()
    assert "has ended this session" in " ".join(cli("doctor").out.split())


def test_the_dashboard_asks_for_the_code(telegram, open_agent):
    from playwright.sync_api import expect

    with serving(open_agent()) as served, browsing(served) as page:
        card = open_view(page, "settings/accounts").locator("[data-key=telegram_account]")
        card.get_by_text("Set up", exact=True).click()
        for key, value in TYPED.items():
            card.locator(f"[name='field:{key}']").fill(value)
        card.get_by_role("button", name="Try and save").click()
        page.get_by_label("The code that Telegram has sent").fill(mtproto.CODE)
        page.get_by_role("button", name="Finish").click()
        expect(page.locator(".et-toast")).to_contain_text("Signed in as Ever")
