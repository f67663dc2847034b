"""Writes a mail, and sends it over SMTP."""

import base64
import mimetypes
import smtplib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from email import headerregistry, policy
from email.message import EmailMessage
from email.utils import format_datetime, getaddresses, make_msgid

from ...config.errors import InputError
from ...config.limits import storable
from ...config.mail import ADDRESS, MailboxSettings
from ...config.network import tls_context
from ...memory.reading.mail.parsing import MAILER, MailFile
from .imap import open_mailbox
from .login import TIMEOUT_SECONDS, MailError, MailLogin, MailServer

# Seven bits pass every server, and a long Message-ID must not be folded or encoded.
_POLICY = policy.SMTP.clone(cte_type="7bit", refold_source="none")
_ACCEPTING_SECONDS = 300
_NOT_SIGNED_IN = 530


class MailInDoubt(MailError):
    """The connection broke after the mail was handed over, so it may have been sent."""


class MailRejected(MailError):
    """The server will not take this mail, now or later."""


def recipients_in(text: str) -> list[headerregistry.Address]:
    """The people in a list such as "Vera <vera@example.org>, bo@example.org"."""
    if not text.strip():
        return []
    pairs = [each for each in getaddresses([text.replace(";", ",").strip(", ")]) if any(each)]
    is_sound = all(ADDRESS.fullmatch(address) and "@" not in name for name, address in pairs)
    # Whatever looks like an address to the owner must be one that the mail goes to.
    if not (pairs and is_sound and text.isprintable() and text.count("@") == len(pairs)):
        raise InputError(f"{text[:200]!r} is no list of addresses like vera@example.org, …")
    return [_person(*each) for each in pairs]


def compose(
    settings: MailboxSettings,
    to: str,
    subject: str,
    body: str,
    *,
    sent: datetime,
    cc: str = "",
    references: Sequence[str] = (),
    files: Sequence[MailFile] = (),
) -> EmailMessage:
    """A plain-text mail from the account. `references` ends with the id of the one it answers."""
    if not (people := recipients_in(to)):
        raise InputError("A mail needs a recipient.")
    sender = _person(settings.name or "", settings.address or "")
    message = EmailMessage(_POLICY)
    message["From"], message["To"] = sender, people
    if copied := recipients_in(cc):
        message["Cc"] = copied
    message["Subject"] = " ".join(storable(subject).split())
    message["Date"], message["X-Mailer"] = format_datetime(sent), MAILER
    message["Message-ID"] = make_msgid(domain=sender.domain)
    if ids := [f"<{each}>" for each in references if each.isascii() and each.isprintable()]:
        message.set_raw("In-Reply-To", ids[-1])
        message.set_raw("References", "\r\n ".join(ids))
    message.set_content(storable(body))
    for file in files:
        kind, packing = mimetypes.guess_type(file.name)
        if packing or not kind or kind.startswith("message/"):
            kind = "application/octet-stream"
        message.add_attachment(file.data, *kind.split("/"), filename=file.name)
    return message


def send(login: MailLogin, message: EmailMessage) -> None:
    """Hand the mail over, for all of its recipients or for none. It is never tried twice."""
    server, data = login.server("smtp"), bytes(message)
    people = [each for name in ("To", "Cc") if name in message for each in message[name].addresses]
    with open_smtp(login) as smtp:
        _expect(smtp.mail(message["From"].addresses[0].addr_spec), f"{server} refuses the sender")
        for address in dict.fromkeys(each.addr_spec for each in people):
            _expect(smtp.rcpt(address), f"{server} refuses the address {address}")
        assert smtp.sock
        smtp.sock.settimeout(_ACCEPTING_SECONDS)
        try:
            answer = smtp.data(data)
        except smtplib.SMTPDataError as error:
            answer = error.smtp_code, error.smtp_error
        except OSError as error:
            raise MailInDoubt(
                f"The connection to {server} broke as the mail was handed over, so it may or may "
                "not have been sent. Do not send it again unless the owner says so.",
                error,
            ) from None
        _expect(answer, f"{server} refuses the mail")


def file_as_sent(login: MailLogin, message: EmailMessage) -> None:
    """Put a copy into Sent, unless the provider does that."""
    if not login.settings.preset.files_sent_mail:
        with open_mailbox(login) as mailbox:
            if not mailbox.holds("Sent", message["Message-ID"].strip("<>")):
                mailbox.add("Sent", bytes(message), ["\\Seen"])


@contextmanager
def open_smtp(login: MailLogin) -> Iterator[smtplib.SMTP]:
    """A session that is signed in. Any fault of the server or the line is a `MailError`."""
    server, secret = login.server("smtp"), login.secret()
    # Left to itself, smtplib looks this machine's name up, and tells it to every recipient.
    place = server.host, server.port, "[127.0.0.1]"
    try:
        if server.security == "tls":
            smtp = smtplib.SMTP_SSL(*place, timeout=TIMEOUT_SECONDS, context=tls_context())
        else:
            smtp = smtplib.SMTP(*place, timeout=TIMEOUT_SECONDS)
    except (OSError, UnicodeError) as error:
        raise MailError(f"The mail server {server} cannot be reached.", error) from None
    try:
        _sign_in(smtp, login, server, secret)
        yield smtp
        with suppress(OSError):  # What was accepted is sent, however the session ends.
            smtp.quit()
    except OSError as error:
        raise MailError(f"The connection to {server} broke. Nothing was sent.", error) from None
    finally:
        smtp.close()


def _sign_in(smtp: smtplib.SMTP, login: MailLogin, server: MailServer, secret: str) -> None:
    smtp.ehlo()
    if server.security == "starttls":
        if not smtp.has_extn("starttls"):
            raise MailError(f"{server} offers no STARTTLS, so the password was not sent.")
        smtp.starttls(context=tls_context())
        smtp.ehlo()
    if not smtp.has_extn("auth"):
        return
    try:
        if login.uses_oauth:
            _authenticate(smtp, "XOAUTH2", f"user={server.username}\1auth=Bearer {secret}\1\1")
        elif "PLAIN" in smtp.esmtp_features["auth"].upper():
            _authenticate(smtp, "PLAIN", f"\0{server.username}\0{secret}")
        else:
            smtp.login(server.username, secret)
    except (smtplib.SMTPAuthenticationError, UnicodeError) as error:
        raise login.refusal(server, getattr(error, "smtp_code", "")) from None


def _authenticate(smtp: smtplib.SMTP, mechanism: str, words: str) -> None:
    """What smtplib does, but for a password in any script."""
    code, answer = smtp.docmd("AUTH", f"{mechanism} {base64.b64encode(words.encode()).decode()}")
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, answer)


def _expect(answer: tuple[int, bytes | str], refusal: str) -> None:
    code, words = answer
    if code not in (250, 251):
        said = words.decode(errors="replace") if isinstance(words, bytes) else words
        kind = MailRejected if code >= 500 and code != _NOT_SIGNED_IN else MailError
        raise kind(f"{refusal}. Nothing was sent.", f"{code} {said}")


def _person(name: str, address: str) -> headerregistry.Address:
    user, _, domain = address.rpartition("@")
    try:
        user.encode("ascii")
        return headerregistry.Address(name, user, domain.encode("idna").decode())
    except ValueError:
        raise InputError(f"Mail cannot be sent to or from {address!r}.") from None
