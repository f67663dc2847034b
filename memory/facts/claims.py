"""What a model claims to have found, and what code checks of it: source, speaker and quote."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Annotated, Any

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    OnErrorOmit,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticUseDefault

from ...config.limits import FACT_CHARS, storable
from ...record.items import Item
from ..entities.links import Named
from ..index.terms import is_unspaced
from ..passed_on import is_passed_on
from ..search.cues import is_pleasantry
from .policy import Proposal

NO_QUOTE = "The words given as its evidence are not in its source."
PASSED_ON = "It is about the owner, and rests on forwarded or quoted words."

_NAMES_OWNER = re.compile(
    r"^\W*(the )?(owner|user)\b|^\W*(владел|хозя|пользовател|主人|用户)", re.IGNORECASE
)
_OF_OWNER = re.compile(r"^\W*(the )?(owner|user)['’]s\b", re.IGNORECASE)
_ELLIPSIS = re.compile(r"…|\. ?\. ?\.")


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _as_number(value: object) -> object:
    """The first number in "line 2", "#2" or [2]."""
    found = re.search(r"-?\d{1,9}", str(value))
    return int(found[0]) if found else value


def _as_one_quote(value: object) -> object:
    return " … ".join(map(str, value)) if isinstance(value, list) else value


Number = Annotated[int, BeforeValidator(_as_number)]
_Names = Annotated[list[OnErrorOmit[str]], BeforeValidator(_as_list)]


class Lenient(BaseModel, coerce_numbers_to_str=True):
    """An entry of a model's answer. A field that makes no sense is taken as left out."""

    @field_validator("*", mode="wrap")
    @classmethod
    def _or_default(cls, value: object, read: ValidatorFunctionWrapHandler, about: Any) -> object:
        try:
            return read(value)
        except ValidationError:
            if cls.model_fields[about.field_name].is_required():
                raise
            raise PydanticUseDefault from None


class ClaimedEntity(Lenient):
    """Someone or something that a claim names."""

    name: str
    type: str = ""
    aliases: _Names = []
    qualifier: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        return {"name": value} if isinstance(value, str) else value


class Claim(Lenient):
    """A fact that the model says it found, with its evidence."""

    text: str = Field(validation_alias=AliasChoices("text", "fact", "sentence"))
    source: Number = Field(0, validation_alias=AliasChoices("source", "sources", "line"))
    evidence: Annotated[str, BeforeValidator(_as_one_quote)] = Field(
        "", validation_alias=AliasChoices("evidence", "quote")
    )
    topic: str = ""
    about_owner: bool | None = None
    since: str = ""
    about: str = ""
    pin: str = ""
    owner_names: _Names = []
    entities: Annotated[list[OnErrorOmit[ClaimedEntity]], BeforeValidator(_as_list)] = []
    caused_by: Annotated[list[OnErrorOmit[int]], BeforeValidator(_as_list)] = []

    @model_validator(mode="before")
    @classmethod
    def _from_sentence(cls, value: object) -> object:
        return {"text": value} if isinstance(value, str) else value

    @property
    def is_about_owner(self) -> bool:
        """By the model's flag, or by its subject. "The owner's sister" is someone else."""
        names_owner = _NAMES_OWNER.match(self.text) and not _OF_OWNER.match(self.text)
        return bool(self.about_owner or names_owner)


@dataclass(frozen=True)
class Rejection:
    """Why a claim is not stored."""

    reason: str
    is_doubt: bool = False


def can_hold_facts(item: Item) -> bool:
    """Whether facts may come from it. Never from a reply, or a memory would vouch for itself."""
    return item.role != "assistant" and not is_pleasantry(item.text or "")


def is_quoted(evidence: str, text: str | None) -> bool:
    return find_quote(evidence, text or "") is not None


def find_quote(evidence: str, text: str) -> tuple[int, int] | None:
    """Where the text has those words, whatever their case, accents, punctuation and spacing.

    An ellipsis stands for any gap, and the place then runs from the first part to the last.
    """
    letters, places = _letters(text)
    found, after = [], 0
    for part in filter(None, (_letters(each)[0] for each in _ELLIPSIS.split(evidence))):
        at = letters.find(part, after)
        while at >= 0 and _is_inside_word(text, places[at]):
            at = letters.find(part, at + 1)
        if at < 0:
            return None
        after = at + len(part)
        found += (places[at], places[after - 1] + 1)
    return (found[0], found[-1]) if found else None


def _letters(text: str) -> tuple[str, list[int]]:
    """The text's bare letters and digits, and the place in it of each."""
    kept = [
        (letter, place)
        for place, character in enumerate(text)
        for letter in unicodedata.normalize("NFKD", character).casefold()
        if letter.isalnum()
    ]
    return "".join(letter for letter, _ in kept), [place for _, place in kept]


def _is_inside_word(text: str, place: int) -> bool:
    pair = text[max(place - 1, 0) : place + 1]
    return place > 0 and all(each.isalnum() and not is_unspaced(each) for each in pair)


def as_proposal(claim: Claim, source: Item | None, zone: tzinfo) -> Proposal | Rejection:
    """The claim with the origin of the words that it quotes, or why its provenance fails."""
    text = storable(claim.text).strip()
    if not 0 < len(text) <= FACT_CHARS:
        return Rejection(f"A fact is 1 to {FACT_CHARS:,} characters.")
    if source is None:
        return Rejection("It cites no line that was read.")
    if source.role == "assistant":
        return Rejection("Its source is the assistant's own reply.")
    if not can_hold_facts(source):
        return Rejection("Its source is only a greeting or thanks.")
    said, origin = source.text or "", source.origin
    if not (place := find_quote(claim.evidence, said)):
        return Rejection(NO_QUOTE)
    if origin != "owner" and claim.is_about_owner:
        return Rejection("It is about the owner, and its source is someone else or a document.")
    if origin == "owner" and is_passed_on(said, *place):
        if claim.is_about_owner:
            return Rejection(PASSED_ON, is_doubt=True)
        origin = "external"
    entities = [
        Named(each.name, each.type, each.aliases, each.qualifier)
        for each in claim.entities
        if not _NAMES_OWNER.match(each.name)
    ]
    return Proposal(
        text,
        origin,
        start_of(claim.since, source.time, zone),
        source,
        entities,
        evidence=said[slice(*place)],
        pin=claim.pin,
        about=claim.about,
        topic=claim.topic,
        owner_names=claim.owner_names,
    )


def start_of(since: str, said: datetime, zone: tzinfo) -> datetime:
    """When a fact begins. "This June", said in June, begins when it was said, not on the first."""
    if f"{said.astimezone(zone):%Y-%m-%d}".startswith(since):
        return said
    try:
        start = datetime.fromisoformat(f"{since}-01-01"[:10]).replace(tzinfo=zone)
    except ValueError:
        return said
    return start if 1900 <= start.year < 2200 else said
