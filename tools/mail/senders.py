"""Decides whether a mail is from the address in its From line, and was written to us."""

import logging
from dataclasses import dataclass
from datetime import datetime, timedelta
from email.parser import BytesHeaderParser
from email.utils import getaddresses
from typing import Any

import authres
import dkim
import dns.exception
import dns.resolver

from ...memory.reading.mail.parsing import Mail, mail_headed

_DNS_SECONDS = 5
_MOST_SIGNATURES = 5
_OLDEST = timedelta(days=2)
"""Less than a channel remembers its updates, so that a signed mail cannot be played again."""
# A signature covers the last of a header's values, and a reader takes the first.
_ONCE = ("from", "to", "cc", "subject", "date", "message-id", "content-type")
_SIGNED = {"from", "subject", "date"}
_RECIPIENTS = {"to", "cc"}

# The library would log parts of the mail.
_silent = logging.getLogger(__name__ + ".dkim")
_silent.disabled = True


class UnprovenSender(Exception):
    """The mail may be from anyone. The text says why."""


class KeyUnreachable(UnprovenSender):
    """DNS did not answer, so the mail may pass later."""


@dataclass(frozen=True)
class SenderCheck:
    """The proof that is asked of mail to one address."""

    recipient: str
    trusted_server: str | None = None
    """The name under which the receiving server writes Authentication-Results."""

    def proven(self, data: bytes, received: datetime) -> Mail:
        """The mail's headers, if it is its sender's. Otherwise it raises `UnprovenSender`."""
        fields = list(BytesHeaderParser().parsebytes(data).raw_items())
        mail, names = mail_headed(fields), [name.lower() for name, _ in fields]
        senders = [each for _, each in getaddresses([mail.headers.get("from", "")]) if "@" in each]
        if senders != [mail.sender.address] or any(names.count(each) > 1 for each in _ONCE):
            raise UnprovenSender("it has no single sender, or has a header twice")
        if "date" not in names or not mail.time or abs(received - mail.time) > _OLDEST:
            raise UnprovenSender("its date is missing, or over two days from its arrival")
        if not self._is_named(mail, _RECIPIENTS):
            raise UnprovenSender(f"{self.recipient} is in neither its To nor its Cc line")
        domain = mail.sender.address.rpartition("@")[2].lower()
        if not self._is_vouched_for(mail.headers.get("authentication-results", ""), domain):
            self._check_signatures(data, mail, domain, names.count("dkim-signature"))
        return mail

    def _is_named(self, mail: Mail, headers: set[str]) -> bool:
        people = (each.address for name in headers for each in getattr(mail, name))
        return _untagged(self.recipient) in map(_untagged, people)

    def _is_vouched_for(self, topmost: str, domain: str) -> bool:
        """Any lower Authentication-Results may have been written by the sender."""
        try:
            report = authres.AuthenticationResultsHeader.parse_value(" ".join(topmost.split()))
        except authres.AuthResError:
            return False
        if not self.trusted_server or report.authserv_id != self.trusted_server.lower():
            return False
        return any(
            _is_aligned(domain, each.value.rpartition("@")[2].lower())
            for result in report.results
            if getattr(result, "result", None) == "pass"
            for each in result.properties
            if (result.method, each.name) in (("dmarc", "from"), ("dkim", "d"), ("dkim", "i"))
        )

    def _check_signatures(self, data: bytes, mail: Mail, domain: str, count: int) -> None:
        failure = UnprovenSender(f"it has no valid DKIM signature of {domain}")
        for index in range(min(count, _MOST_SIGNATURES)):
            try:
                verifier = dkim.DKIM(data, logger=_silent)
                tags, names, _ = verifier.verify_headerprep(index)  # pyright: ignore[reportGeneralTypeIssues]
                signed = {each.decode() for each in names}
                # Outlook signs no recipients.
                is_for_us = self._is_named(mail, signed & _RECIPIENTS or _RECIPIENTS)
                is_whole = b"l" not in tags and _SIGNED & mail.headers.keys() <= signed
                is_own = _is_aligned(domain, tags[b"d"].decode().lower())
                is_fit = is_for_us and is_whole and is_own and tags[b"a"] != b"rsa-sha1"
                if is_fit and verifier.verify(index, dnsfunc=_public_key):
                    return
            except KeyUnreachable as error:
                failure = error
            except (dkim.DKIMException, ValueError, LookupError):
                continue
        raise failure


def _public_key(name: bytes, timeout: float) -> bytes | None:
    """The library's own look-up does not tell a missing key from DNS being down."""
    try:
        answer: Any = dns.resolver.resolve(name.decode(), "TXT", lifetime=_DNS_SECONDS)
        return b"".join(answer[0].strings)
    except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
        return None
    except dns.exception.DNSException:
        raise KeyUnreachable("DNS gives no answer for the key of its signature") from None


def _is_aligned(sender_domain: str, signer: str) -> bool:
    return "." in signer and f".{sender_domain}".endswith(f".{signer}")


def _untagged(address: str) -> tuple[str, str]:
    user, _, domain = address.lower().rpartition("@")
    return user.partition("+")[0], domain
