"""What a model claims to have found, and the checks that a claim must pass to become a proposal."""

import re
import unicodedata
from datetime import datetime, tzinfo

from pydantic import BaseModel

from ...config.limits import FACT_CHARS, storable
from ...record.items import Item
from ..entities.links import Named
from ..index.terms import subject_terms
from ..search.cues import is_pleasantry
from .policy import Proposal

_ABOUT_OWNER = re.compile(
    r"^\W*(the )?(owner|user)\b|^\W*(владел|хозя|пользовател|主人|用户)", re.IGNORECASE
)


class ClaimedEntity(BaseModel):
    name: str
    type: str | None = None
    aliases: list[str] | None = None
    qualifier: str | None = None


class Claim(BaseModel, coerce_numbers_to_str=True):
    text: str
    source: int
    evidence: str
    about_owner: bool = False
    since: str = ""
    entities: list[ClaimedEntity] = []
    caused_by: list[int] = []


def can_hold_facts(item: Item) -> bool:
    """The agent's own words never can: a memory it repeats would otherwise vouch for itself."""
    return item.role != "assistant" and not is_pleasantry(item.text or "")


def is_quoted(evidence: str, text: str | None) -> bool:
    words = plain_words(evidence)
    return bool(words) and words in plain_words(text or "")


def is_supported(text: str, evidence: str, source: Item) -> bool:
    """Whether the evidence is in the source, and has anything to do with the fact."""
    in_source = is_quoted(evidence, source.text)
    related = not set(subject_terms(evidence)).isdisjoint(subject_terms(text))
    return in_source and related and not is_pleasantry(evidence)


def as_proposal(claim: Claim, source: Item, zone: tzinfo) -> Proposal | None:
    """None if the claim does not stand."""
    text = storable(claim.text).strip()
    if len(text) > FACT_CHARS or not (
        can_hold_facts(source) and is_supported(text, claim.evidence, source)
    ):
        return None
    if source.origin != "owner" and (claim.about_owner or _ABOUT_OWNER.match(text)):
        return None
    entities = [
        Named(each.name, each.type or "", each.aliases or (), each.qualifier)
        for each in claim.entities
        if not _ABOUT_OWNER.match(each.name)
    ]
    return Proposal(
        text,
        source.origin,
        start_of(claim.since, source.time, zone),
        source,
        entities,
        evidence=claim.evidence,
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


def plain_words(text: str) -> str:
    """Models tidy quotes, dashes and spacing as they copy."""
    return " ".join(re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold()))
