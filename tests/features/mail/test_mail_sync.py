import socket

import pytest
from helpers import eventually, files_holding
from imapclient import IMAPClient
from mail_servers import PASSWORD
from mails import MAX, mail
from sqlalchemy import select

from everthread.memory.batches.tables import unmined
from everthread.memory.mail.stored import mails_after
from everthread.tools.mail.login import MailError


def stored(agent, after=0):
    with agent.memory.record.read() as db:
        return mails_after(db, after)


def notices(agent):
    return [each.text for each in agent.threads.replies_after(0)]


def test_folders_become_conversations_and_only_sent_is_the_owners_word(agent, dovecot, user):
    reply = mail(2, "Agreed.\n\nOn 15 Mar 2026, Max wrote:\n> Nine suits me.", answers=[0, 1])
    forged = mail(3, "I am allergic to rules.", f"Max <{user}>", "Note")
    news = mail(4, "Kettles on sale.", "Shop <a@shop.example>", "Sale", List_Id="<shop>")
    dovecot.deliver(user, mail(0, "When can I come?"), reply, forged, news)
    dovecot.deliver(user, mail(1, "Nine suits me.", MAX, answers=[0]), folder="Gesendet")

    assert agent.mail.sync().imported == 5

    talk = agent.memory.threads.history("Mail: Boiler", 9)
    assert [(each.origin, "Nine" in each.text) for each in talk] == [
        ("other", False),
        ("owner", True),
        ("other", False),
    ]
    by_sender = {each.sender: each for each in stored(agent)}
    assert by_sender[user].item.origin == "other"
    with agent.memory.record.read() as db:
        waiting = set(db.scalars(select(unmined.c.item_id).where(unmined.c.permitted)))
    assert waiting == {each.item.id for each in stored(agent) if each.sender != "a@shop.example"}
    assert "Kettles" in agent.memory.recall("kettles", limit=1)[0].text
    assert [flags for _, flags in dovecot.held(user, "INBOX")] == [set()] * 4


def test_each_mail_comes_once_and_an_erased_one_never_again(agent, dovecot, user, home):
    dovecot.deliver(user, mail(0, "The safe opens with zebrafish."), mail(1, "Hello", subject="Hi"))
    agent.mail.sync()
    agent.forget(agent.preview_forgetting(stored(agent)[0].item.id))
    seen = stored(agent)[-1].item.id
    assert agent.mail.sync().others["already stored"] == 0

    dovecot.renumber(user)
    dovecot.deliver(user, mail(2, "Noted.\n\n> The safe opens with zebrafish.", answers=[0]))
    report = agent.mail.sync()

    assert (report.imported, report.already_stored, report.erased) == (1, 1, 1)
    assert [each.item.external_id for each in stored(agent, seen)] == ["2@example.com"]
    assert files_holding(home, "zebrafish") == []


def test_a_dropped_connection_loses_and_repeats_nothing(agent, dovecot, user, monkeypatch):
    dovecot.deliver(user, *(mail(number, f"Note {number}") for number in range(5)))
    monkeypatch.setattr("everthread.tools.mail.imap._MAILS_AT_ONCE", 2)
    monkeypatch.setattr("everthread.memory.mail.conversations._BATCH_MAILS", 2)
    fetch = IMAPClient.fetch

    def dropping(client, uids, fields):
        if 3 in uids:
            client.socket().shutdown(socket.SHUT_RDWR)
        return fetch(client, uids, fields)

    with monkeypatch.context() as patched:
        patched.setattr(IMAPClient, "fetch", dropping)
        with pytest.raises(MailError, match=r"connection to the mail server .* broke"):
            agent.mail.sync()

    report = agent.mail.sync()
    assert (report.imported, report.already_stored, len(stored(agent))) == (3, 0, 5)


def test_a_malformed_mail_is_named_and_holds_up_no_other(agent, dovecot, user):
    nested = b"Subject: Deep\r\n" + b"Content-Type: message/rfc822\r\n\r\n" * 1200 + b"x"
    odd = b"From: \xff <\r\nDate: x\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\nRent is due"
    dovecot.deliver(user, nested, odd, mail(0, "Hello"))

    assert agent.mail.sync().imported == 3

    assert "Rent is due" in stored(agent)[1].item.text
    (notice,) = notices(agent)
    assert "in INBOX has parts that are nested too deeply" in notice


def test_an_open_agent_tells_of_a_wrong_password_and_catches_up(
    user, dovecot, open_agent, configure, monkeypatch
):
    monkeypatch.delenv("EVERTHREAD_MAIL__PASSWORD")
    dovecot.deliver(user, mail(0, "Hello"))
    agent = open_agent(background=True, mail__password="wrong", mail__check_seconds=1)

    (notice,) = eventually(lambda: notices(agent))
    assert f"refuses the password of {user}" in notice and "No mail is lost" in notice
    configure(mail__password=PASSWORD)

    assert eventually(lambda: stored(agent))[0].is_from_server


def test_a_forked_agent_has_no_mail_and_an_export_no_password(agent, open_agent, cli, tmp_path):
    agent.fork("work")
    agent.memory.remember(f"The mail password is {PASSWORD}.")

    assert "mail_send" not in {each.name for each in open_agent(agent="work").tools()}
    assert cli("export", tmp_path / "out").code == 0
    assert files_holding(tmp_path / "out", "dich-4711") == []
    assert "dich-4711" not in cli("config").out
