"""The agent's own mailbox on Dovecot and aiosmtpd, for the channels' contract suite."""

import mimetypes
from datetime import UTC, datetime
from email import policy
from email.message import EmailMessage
from email.utils import format_datetime, make_msgid

from channel_driver import OWNER, STRANGER, Driver, Seen
from mail_servers import PASSWORD, Smtp

PEOPLE = {OWNER: "max@example.org", STRANGER: "sam@example.net"}
SERVER = "mx.example.com"


class FaultySmtp(Smtp):
    chance = None

    async def handle_DATA(self, server, session, envelope):
        fault = self.chance and self.chance.random() < 0.08 and self.chance.choice("abc")
        if fault == "a":
            return "451 Try again later"
        if fault != "b":
            await super().handle_DATA(server, session, envelope)
        if fault:
            server.transport.abort()
        return "250 OK"


class EmailDriver(Driver):
    name, owner_id = "email", PEOPLE[OWNER]
    places, streams = (OWNER,), False

    def __init__(self, request):
        self.dovecot, self.smtp = request.getfixturevalue("dovecot"), FaultySmtp()
        self.address = self.dovecot.new_user()
        self.settings = {
            "email__address": self.address,
            "email__password": PASSWORD,
            "email__imap_url": f"imap://127.0.0.1:{self.dovecot.port}",
            "email__smtp_url": f"smtp://127.0.0.1:{self.smtp.port}",
            "email__trusted_server": SERVER,
            "email__check_seconds": 0.1,
        }

    def mail(self, text, by=OWNER, **headers):
        """As its sender's program writes it."""
        mail = EmailMessage(policy.SMTP)
        usual = {"From": PEOPLE[by], "To": self.address, "Date": format_datetime(datetime.now(UTC))}
        usual["Message_ID"] = make_msgid(domain="example.org")
        for name, value in (usual | headers).items():
            mail[name.replace("_", "-")] = value
        mail.set_content(text)
        return mail

    def deliver(self, mail):
        """As a server does that has checked its sender."""
        domain = mail["From"].addresses[0].domain
        verdict = (
            f"Authentication-Results: {SERVER};\r\n dmarc=pass (p=NONE) header.from={domain}\r\n"
        )
        self.dovecot.deliver(self.address, verdict.encode() + bytes(mail))

    def write(self, text, *, by=OWNER, place=None, mention=True):
        self.deliver(self.mail(text, by))

    def attach(self, name, data, *, text="", voice=False):
        mail = self.mail(text)
        mail.add_attachment(data, *mimetypes.guess_type(name)[0].split("/"), filename=name)
        self.deliver(mail)

    def seen(self):
        places, found = {address: place for place, address in PEOPLE.items()}, []
        for (to,), mail in list(self.smtp.received):
            text = mail.get_body().get_content().replace("\r\n", "\n").strip()
            files = [
                (x.get_filename(), x.get_payload(decode=True)) for x in mail.iter_attachments()
            ]
            found.append(Seen(places[to], text, file=next(iter(files), None), raw=mail))
        return found

    def misbehave(self, chance):
        self.smtp.chance = chance

    def close(self):
        self.smtp.stop()
