from datetime import UTC, datetime
from email.message import EmailMessage

import pytest
from mail_servers import PASSWORD, Dovecot, Smtp
from toolkit import attended, call, offered


@pytest.mark.slow
def test_finding_a_time_answering_and_booking_take_two_approvals(model, open_agent, dav, request):
    request.addfinalizer((dovecot := Dovecot()).stop)
    request.addfinalizer((smtp := Smtp()).stop)
    owner, mail = dovecot.new_user(), EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = "Tom <tom@example.org>", owner, "Your boiler"
    mail["Date"] = datetime.now(UTC)
    mail.set_content("The part has come. When suits you?")
    dovecot.deliver(owner, mail)
    agent = open_agent(
        recall__effort="fast",
        mail__address=owner,
        mail__password=PASSWORD,
        mail__imap_url=f"imap://127.0.0.1:{dovecot.port}",
        mail__smtp_url=f"smtp://127.0.0.1:{smtp.port}",
        **dav.settings(),
    )
    model.will(
        call("mail_search", query="boiler"),
        call("calendar_read", start="2031-03-17", free_minutes=60),
        call("mail_send", to="tom@example.org", subject="Re: Your boiler", body="Monday at 9."),
        call("calendar_add", title="Boiler", start="2031-03-17T09:00"),
    )
    agent.ask(attended("Find a time with the person who wrote about the boiler"))
    assert offered(model) >= {"mail_send", "calendar_add", "watch_add"}
    asked = []
    while waiting := agent.approvals.pending():
        asked.append(waiting[0].tool)
        agent.approvals.answer(waiting[0].id, "once")
    assert asked == ["mail_send", "calendar_add"] and "The part has come" in model.prompt
    assert [to for to, _ in smtp.received] == [["tom@example.org"]] and "Boiler" in dav.stored()
