"""A client for the part of CalDAV (RFC 4791) and CardDAV (RFC 6352) that is needed here."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal
from urllib.parse import unquote, urljoin, urlsplit
from xml.sax.saxutils import escape

import httpx
from lxml import etree  # type: ignore[attr-defined]

from ...config.calendars import DavSettings
from ...config.errors import InputError, SettingsError
from ...config.network import proxies_for, tls_context

ANSWER_BYTES = 50_000_000
ANSWER_SECONDS = 15

Service = Literal["caldav", "carddav"]

_NAMES = {"d": "DAV:", "c": "urn:ietf:params:xml:ns:caldav", "a": "urn:ietf:params:xml:ns:carddav"}
_DECLARED = " ".join(f'xmlns:{short}="{name}"' for short, name in _NAMES.items())
_TYPE = {"caldav": "c:calendar", "carddav": "a:addressbook"}
_HOME = {"caldav": "c:calendar-home-set", "carddav": "a:addressbook-home-set"}
_ABOUT = (
    "<d:resourcetype/><d:displayname/><d:current-user-privilege-set/>"
    "<c:supported-calendar-component-set/>"
)
_REDIRECTS = 5
_CARDS_AT_ONCE = 100


class ServerError(InputError):
    """A server that cannot be reached, or that does not do what it is asked."""


class WrongPassword(SettingsError):
    """The server does not accept the user and password."""


class ChangedElsewhere(InputError):
    """The server's copy is no longer the one that was read."""

    def __init__(self) -> None:
        super().__init__(
            "That event was changed elsewhere since it was read, so it was left as it is. "
            "Read the calendar again."
        )


@dataclass(frozen=True)
class DavCollection:
    """A calendar or an address book."""

    url: str
    name: str
    is_writable: bool


@dataclass(frozen=True)
class DavResource:
    """An event with all of its occurrences, or a card."""

    url: str
    etag: str
    text: str


@dataclass(frozen=True)
class HttpAnswer:
    """A response, with the address that gave it."""

    url: str
    status: int
    headers: httpx.Headers
    body: bytes


def send(
    method: str,
    url: str,
    body: str = "",
    headers: dict[str, str] | None = None,
    auth: httpx.Auth | None = None,
) -> HttpAnswer:
    """One request, with its redirects. An error names only the host, as the rest may be secret."""
    for _ in range(_REDIRECTS):
        answer = _send_once(method, url, body, headers, auth)
        if answer.status not in (301, 302, 307, 308) or "location" not in answer.headers:
            return answer
        url = _followed(url, answer.headers["location"])
    raise ServerError(f"{urlsplit(url).hostname} redirects too often.")


def _send_once(
    method: str, url: str, body: str, headers: dict[str, str] | None, auth: httpx.Auth | None
) -> HttpAnswer:
    host, proxy = urlsplit(url).hostname, next(iter(proxies_for(url)), None)
    try:
        with (
            httpx.Client(verify=tls_context(), proxy=proxy, trust_env=False, auth=auth) as client,
            client.stream(
                method, url, content=body.encode(), headers=headers, timeout=ANSWER_SECONDS
            ) as response,
        ):
            data = bytearray()
            for piece in response.iter_bytes():
                data += piece
                if len(data) > ANSWER_BYTES:
                    raise ServerError(f"{host} sends more than {ANSWER_BYTES // 10**6} MB.")
            return HttpAnswer(url, response.status_code, response.headers, bytes(data))
    except httpx.TimeoutException:
        problem = f"did not answer within {ANSWER_SECONDS} seconds"
    except httpx.ConnectError as error:
        problem = "has no valid certificate" if "CERTIFICATE" in str(error) else "cannot be reached"
    except (httpx.HTTPError, httpx.InvalidURL):
        problem = "dropped the connection"
    if method in ("PUT", "DELETE"):
        problem += ". Read the calendar to see whether the change was made"
    raise ServerError(f"{host} {problem}.")


def _followed(url: str, reference: str) -> str:
    """An address that the server names. iCloud names other hosts; none may be unencrypted."""
    here, target = urlsplit(url), urlsplit(urljoin(url, reference.strip()))
    if target.scheme == "https" or target[:2] == here[:2]:
        return target.geturl()
    if target.hostname == here.hostname:  # Behind a proxy, a server may not know of its TLS.
        return target._replace(scheme=here.scheme, netloc=here.netloc).geturl()
    raise ServerError(f"{here.hostname} leads to an address that is not https://.")


class DavAccount:
    """One account's calendars, or its address books."""

    def __init__(self, settings: DavSettings, service: Service) -> None:
        self._url, self._service = settings.url or "", service
        password = settings.password.get_secret_value() if settings.password else ""
        self._login, self._host = (settings.user, password), urlsplit(self._url).hostname
        self._auth: httpx.Auth = httpx.BasicAuth(*self._login)

    def collections(self) -> list[DavCollection]:
        """Those at the address itself, or else all of the user's (RFC 6764)."""
        for url in (self._url, urljoin(self._url, f"/.well-known/{self._service}")):
            with suppress(_NotThere):
                if found := self._listed(url, depth=0):
                    return found
                principals = self._addresses(url, "d:current-user-principal") or [url]
                homes = self._addresses(principals[0], _HOME[self._service])
                if found := [each for home in homes for each in self._listed(home, depth=1)]:
                    return found
        what = "calendar" if self._service == "caldav" else "address book"
        raise ServerError(f"{self._host} shows no {what} for this user. Check the address.")

    def events(self, calendar: DavCollection, start: datetime, stop: datetime) -> list[DavResource]:
        first, last = (f"{each.astimezone(UTC):%Y%m%dT%H%M%SZ}" for each in (start, stop))
        query = (
            "<d:prop><d:getetag/><c:calendar-data/></d:prop><c:filter>"
            '<c:comp-filter name="VCALENDAR"><c:comp-filter name="VEVENT">'
            f'<c:time-range start="{first}" end="{last}"/></c:comp-filter></c:comp-filter>'
            "</c:filter>"
        )
        found = self._ask("REPORT", calendar.url, 1, "c:calendar-query", query)
        return _resources(found, "c:calendar-data")

    def etags(self, collection: DavCollection) -> dict[str, str]:
        """The version of each member, by its address."""
        members = self._properties(collection.url, 1, "<d:getetag/><d:resourcetype/>")
        files = (each for each in members if not _find(each[1], "d:collection"))
        return {url: _value(found, "d:getetag") for url, found in files}

    def cards(self, book: DavCollection, urls: Sequence[str]) -> Iterator[DavResource]:
        for first in range(0, len(urls), _CARDS_AT_ONCE):
            paths = (escape(urlsplit(each).path) for each in urls[first : first + _CARDS_AT_ONCE])
            query = "<d:prop><d:getetag/><a:address-data/></d:prop>"
            query += "".join(f"<d:href>{each}</d:href>" for each in paths)
            found = self._ask("REPORT", book.url, 0, "a:addressbook-multiget", query)
            yield from _resources(found, "a:address-data")

    def create(self, url: str, text: str) -> None:
        """Put an event there, unless an earlier try already has."""
        with suppress(ChangedElsewhere):
            self._write("PUT", url, text, {"If-None-Match": "*"})

    def replace(self, read: DavResource, text: str | None) -> None:
        """Change the event, or with None delete it, only if it is still as it was read."""
        if not read.etag:
            raise ServerError(f"{self._host} gives no versions, so a change could overwrite one.")
        self._write("PUT" if text else "DELETE", read.url, text or "", {"If-Match": read.etag})

    def _write(self, method: str, url: str, text: str, condition: dict[str, str]) -> None:
        kind = {"Content-Type": "text/calendar; charset=utf-8"}
        status = self._send(method, url, text, kind | condition).status
        if status == 412 or (status == 404 and "If-Match" in condition):
            raise ChangedElsewhere
        if status >= 300:
            raise ServerError(f"{self._host} refused the change ({status}).")

    def _listed(self, url: str, depth: int) -> list[DavCollection]:
        listed = []
        for address, found in self._properties(url, depth, _ABOUT):
            holds = _find(found, "c:comp/@name")
            if _find(found, _TYPE[self._service]) and (not holds or "VEVENT" in holds):
                name = _value(found, "d:displayname") or unquote(address.strip("/").split("/")[-1])
                rights = {etree.QName(each).localname for each in _find(found, "d:privilege/*")}
                may_write = not rights or bool(rights & {"all", "write", "write-content", "bind"})
                listed.append(DavCollection(f"{address.rstrip('/')}/", name, may_write))
        return listed

    def _addresses(self, url: str, name: str) -> list[str]:
        return [
            _followed(address, each)
            for address, found in self._properties(url, 0, f"<{name}/>")
            for each in _find(found, f"{name}/d:href/text()")
        ]

    def _properties(self, url: str, depth: int, wanted: str) -> list[tuple[str, Any]]:
        return self._ask("PROPFIND", url, depth, "d:propfind", f"<d:prop>{wanted}</d:prop>")

    def _ask(
        self, method: str, url: str, depth: int, root: str, query: str
    ) -> list[tuple[str, Any]]:
        """Each address in the answer, with its XML."""
        body = f'<?xml version="1.0" encoding="utf-8"?><{root} {_DECLARED}>{query}</{root}>'
        headers = {"Depth": str(depth), "Content-Type": "application/xml; charset=utf-8"}
        answer = self._send(method, url, body, headers)
        if answer.status != 207:
            is_busy = answer.status == 429 or (answer.status >= 500 and answer.status != 501)
            raise (ServerError if is_busy else _NotThere)(f"{self._host} answered {answer.status}.")
        try:
            tree = etree.fromstring(answer.body, etree.XMLParser(resolve_entities=False))
        except etree.XMLSyntaxError:
            raise ServerError(f"{self._host} gave an answer that cannot be read.") from None
        return [
            (_followed(answer.url, each.findtext("d:href", "", _NAMES)), each)
            for each in tree.findall("d:response", _NAMES)
        ]

    def _send(self, method: str, url: str, body: str, headers: dict[str, str]) -> HttpAnswer:
        answer = send(method, url, body, headers, self._auth)
        wants_digest = answer.headers.get("www-authenticate", "").lower().startswith("digest")
        if answer.status == 401 and wants_digest and isinstance(self._auth, httpx.BasicAuth):
            self._auth = httpx.DigestAuth(*self._login)
            answer = send(method, url, body, headers, self._auth)
        if answer.status == 401:
            raise WrongPassword(
                f"{self._host} does not accept the user and password. Many providers want an "
                "app password."
            )
        return answer


class _NotThere(ServerError):
    """The address does not speak DAV, or has no such collection."""


def _find(found: Any, path: str) -> list[Any]:
    return found.xpath(f".//{path}", namespaces=_NAMES)


def _value(found: Any, name: str) -> str:
    return "".join(_find(found, f"{name}/text()")).strip()


def _resources(answers: list[tuple[str, Any]], data: str) -> list[DavResource]:
    read = (DavResource(url, _value(x, "d:getetag"), _value(x, data)) for url, x in answers)
    return [each for each in read if each.text]
