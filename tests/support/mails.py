"""Mails as mail programs write them."""

from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from email.utils import format_datetime

VERA, MAX = "Vera Lind <vera@example.com>", "Max <max@example.com>"
MARCH = datetime(2026, 3, 15, 14, 30, tzinfo=UTC)


def mail(
    number, body, sender=VERA, subject="Boiler", answers=(), files=None, html=False, **headers
):
    """The mail with this number, which is sent that many hours after `MARCH`."""
    message = EmailMessage()
    message["From"], message["To"] = sender, VERA if sender == MAX else MAX
    message["Subject"] = f"Re: {subject}" if answers else subject
    message["Date"] = format_datetime(MARCH + timedelta(hours=number))
    message["Message-ID"] = f"<{number}@example.com>"
    if answers:
        message["References"] = " ".join(f"<{each}@example.com>" for each in answers)
    for name, value in headers.items():
        message[name.replace("_", "-")] = value
    message.set_content(body, subtype="html" if html else "plain")
    for name, data in (files or {}).items():
        if isinstance(data, EmailMessage):
            message.add_attachment(data)
        else:
            message.add_attachment(data, "application", "octet-stream", filename=name)
    return message


def mbox(path, *messages):
    path.write_bytes(
        b"".join(b"From - Sun Mar 15 14:30:00 2026\n" + bytes(each) + b"\n" for each in messages)
    )
    return path
