"""What a model claims to have found, and the checks by code and by model that it must pass."""

import re
import unicodedata
from datetime import datetime, tzinfo
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import Connection

from ...config.limits import FACT_CHARS, storable
from ...models.structured import read_list
from ...models.tokens import head_within
from ...record.branches import Branch
from ...record.items import Item
from ..background_model import Ask, task_request
from ..entities.links import Named
from ..index.terms import subject_terms
from ..quoting import as_one_line, stamp
from ..search.cues import is_pleasantry
from .policy import Proposal

_ABOUT_OWNER = re.compile(
    r"^\W*(the )?(owner|user)\b|^\W*(владел|хозя|пользовател|主人|用户)", re.IGNORECASE
)

_VERIFY_PROMPT = Path(__file__).with_name("verify.md").read_text(encoding="utf-8")
_SUPERSEDE_PROMPT = Path(__file__).with_name("supersede.md").read_text(encoding="utf-8")
_LOOK_BACK = 6
_EARLIER_TOKENS, _LAST_TOKENS = 200, 3_000


class ClaimedEntity(BaseModel):
    name: str
    type: str | None = None
    aliases: list[str] | None = None
    qualifier: str | None = None


class Claim(BaseModel, coerce_numbers_to_str=True):
    """A fact that the model says it found, with its evidence."""

    text: str
    source: int
    evidence: str
    about_owner: bool = False
    since: str = ""
    entities: list[ClaimedEntity] = []
    caused_by: list[int] = []


def can_hold_facts(item: Item) -> bool:
    """Whether facts may come from it. Never from a reply, or a memory would vouch for itself."""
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
    """The claim as a proposal, or None if it fails a check."""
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
    """The text's bare words, since models tidy quotes, dashes and spacing as they copy."""
    return " ".join(re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold()))


class Statement(BaseModel, coerce_numbers_to_str=True):
    text: str
    since: str = ""


class _Verdict(BaseModel):
    replaces: bool


def owners_lines(db: Connection, message: Item) -> list[Item]:
    """The message, after the owner's last few before it."""
    branch = Branch.ending_at(db, message.id)
    recent = branch.messages(db, max(branch.length - 1 - _LOOK_BACK, 0), branch.length)
    return [each for each in recent if each.origin == "owner" and each.text]


async def verify(
    ask: Ask, lines: list[Item], quote: str, wording: str | None, zone: tzinfo
) -> Statement | None:
    """The fact that the last line states. `quote` is words of that line; `wording` is trusted.

    This is how a fact gains the owner's word, so the model sees only the owner's own lines. A
    wording written with untrusted text in view could carry an instruction, so it is not passed in,
    and the model then words the fact itself.
    """
    shown = []
    for line in lines:
        text = head_within(line.text or "", _LAST_TOKENS if line is lines[-1] else _EARLIER_TOKENS)
        shown.append(f"[{stamp(line.time, zone)}] {as_one_line(text)}")
    task = "<messages>\n{}\n</messages>".format("\n".join(shown))
    if quote:  # Only its words are known to be the owner's, and not what stands between them.
        task += f"\nThe words pointed at: {plain_words(quote)}"
    if wording:
        task += f"\nThe proposed wording: {as_one_line(wording)}"
    found = read_list(await ask(task_request(_VERIFY_PROMPT, task)), "facts", Statement)
    return next((each for each in found if each and each.text.strip()), None)


async def supersedes(ask: Ask, new: str, old: str) -> bool:
    task = f"Old: {as_one_line(old)}\nNew: {as_one_line(new)}"
    verdicts = read_list(await ask(task_request(_SUPERSEDE_PROMPT, task)), "verdicts", _Verdict)
    return any(each and each.replaces for each in verdicts)
