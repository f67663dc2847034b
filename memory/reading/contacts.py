"""Reads vCards of versions 2.1, 3 and 4 as people."""

import io
import re
from calendar import month_name
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from vobject.base import VObjectError, getLogicalLines, textLineToContentLine
from vobject.icalendar import stringToTextValues
from vobject.vcard import splitComponents  # type: ignore[attr-defined]

from .content import CardSubject, DocumentContent, Page, labelled

_LABELS = {
    "NICKNAME": "Also called",
    "X-MAIDENNAME": "Born as",
    "ORG": "Organisation",
    "TITLE": "Job",
    "ROLE": "Role",
    "TEL": "Phone",
    "EMAIL": "Email",
    "ADR": "Address",
    "LABEL": "Address",
    "BDAY": "Birthday",
    "ANNIVERSARY": "Anniversary",
    "X-ANNIVERSARY": "Anniversary",
    "X-MS-ANNIVERSARY": "Anniversary",
    "X-EVOLUTION-ANNIVERSARY": "Anniversary",
    "X-ABDATE": "Date",
    "RELATED": "Related",
    "X-ABRELATEDNAMES": "Related",
    "X-SPOUSE": "Spouse",
    "X-MS-SPOUSE": "Spouse",
    "X-EVOLUTION-SPOUSE": "Spouse",
    "URL": "Link",
    "X-SOCIALPROFILE": "Link",
    "IMPP": "Chat",
    "CATEGORIES": "Groups",
    "NOTE": "Note",
}
_ANDROID = {"nickname": "NICKNAME", "relation": "RELATED", "contact_event": "X-ABDATE"}
_DATES = ("Birthday", "Anniversary", "Date")
_DATE = re.compile(r"(\d{4}|-)-?(\d\d)-?(\d\d)(?:T.*)?")
_UNTOLD_TYPES = {"pref", "voice", "internet", "other", "postal", "parcel", "dom", "intl", "8bit"}
_NO_YEAR = ("-", "0000", "1604")


@dataclass(frozen=True)
class Person:
    """What one card says."""

    uid: str
    name: str
    is_company: bool
    lines: Sequence[tuple[str, str]]
    """What the card says, each with its label."""
    nicknames: Sequence[str] = ()

    @property
    def page(self) -> Page:
        about = CardSubject(
            self.name, "organization" if self.is_company else "person", self.nicknames
        )
        text = labelled([("Contact", self.name), *self.lines])
        return Page(None, text, f"uid={quote(self.uid or self.name)}", foreign=False, subject=about)


def read_contacts(text: str) -> DocumentContent:
    people, left_out = read_people(text)
    return DocumentContent("contacts", [each.page for each in people], faults=left_out)


def read_people(text: str) -> tuple[list[Person], list[str]]:
    """The people, and what had to be left out. An odd line costs only itself."""
    people, left_out = list[Person](), list[str]()
    cards: list[list[Any]] = []  # Version 2.1 may hold a card within a card.
    stream = io.StringIO(re.sub(r"\r*\n|\r", "\n", text.replace("\ufeff", "")).lstrip())
    for line, number in getLogicalLines(stream, allowQP=True):
        mark = line.strip().upper()
        if mark == "BEGIN:VCARD":
            cards.append([])
        elif mark == "END:VCARD" and cards:
            if person := _person(cards.pop()):
                people.append(person)
            else:
                left_out.append(f"the card that ends on line {number}, which names nobody")
        elif cards and mark and not mark.startswith(("PHOTO", "LOGO", "SOUND", "KEY")):
            try:
                cards[-1].append(textLineToContentLine(line, number))
            except (VObjectError, ValueError, LookupError):
                if not re.fullmatch(r"[A-Z0-9+/=]+", mark):  # Else the rest of a photo.
                    left_out.append(f"line {number}, which is damaged")
    for person in filter(None, map(_person, cards)):
        people.append(person)
        left_out.append(f"the end of the card of {person.name}, which is cut off")
    return people, left_out


def _person(card: list[Any]) -> Person | None:
    custom = {each.group: _plain(each) for each in card if each.name == "X-ABLABEL"}
    fields = [each for line in card for each in _fields(line, custom)]
    first = {label: value for label, _, value in reversed(fields)}
    given = {each.name: each for each in reversed(card) if each.value.strip("; ")}
    own = _plain(given["FN"]) if "FN" in given else ""
    if not own and "N" in given:
        family, forename, middle, prefix, suffix, *_ = *splitComponents(given["N"].value), *[""] * 4
        own = " ".join(f"{prefix} {forename} {middle} {family} {suffix}".split())
    name = own or first.get("Organisation") or first.get("Email") or first.get("Phone")
    if not name:
        return None
    nicknames = (value.split(",") for label, _, value in fields if label == "Also called")
    lines = ((f"{label} ({kind})" if kind else label, value) for label, kind, value in fields)
    return Person(
        _plain(given["UID"]) if "UID" in given else "",
        " ".join(name.split()),
        name == first.get("Organisation"),
        list(dict.fromkeys(lines)),
        [each.strip() for some in nicknames for each in some if each.strip()],
    )


def _fields(line: Any, custom: dict[str | None, str]) -> Iterator[tuple[str, str, str]]:
    """The line's label, its kind such as "work", and its value, if it is one worth keeping."""
    name, value = line.name, _plain(line)
    if name in ("ADR", "ORG"):
        value = ", ".join(filter(None, (" ".join(x.split()) for x in splitComponents(line.value))))
        value = value or " ".join(line.params.get("LABEL", []))
    elif name == "X-ANDROID-CUSTOM":
        kind, value, *_ = *splitComponents(line.value), ""
        name = _ANDROID.get(kind.rpartition("/")[2], "")
    if not (value and (label := _LABELS.get(name))):
        return
    if label in _DATES:
        value = _date_in_words(value)
    types = ",".join([*line.params.get("TYPE", []), *line.singletonparams]).lower().split(",")
    kinds = [each.removeprefix("x-") for each in types if each and each not in _UNTOLD_TYPES]
    # Apple writes its own labels as _$!<Mother>!$_.
    kind = custom.get(line.group, "").strip("_$!<>") if line.group else ""
    yield label, kind or ", ".join(kinds), re.sub(r"^(?:tel|mailto):", "", value)


def _plain(line: Any) -> str:
    text = stringToTextValues(line.value, listSeparator=None)[0]  # type: ignore[arg-type]
    return text.replace("\\:", ":").replace("\r\n", "\n").strip()


def _date_in_words(value: str) -> str:
    found = _DATE.fullmatch(value)
    if not found or not 1 <= int(found[2]) <= 12:
        return value
    day = f"{int(found[3])} {month_name[int(found[2])]}"
    return day if found[1] in _NO_YEAR else f"{day} {found[1]}"
