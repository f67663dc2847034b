"""The second opinion, by which a fact gains the owner's word.

A model sees the owner's lines and no one else's, except the assistant's question that one of them
answers. A wording that was written with untrusted text in view could carry an instruction, so it
is not shown, and this model words the fact itself.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator
from sqlalchemy import Connection

from ...config.limits import FACT_CHARS, storable
from ...models.structured import read_list
from ...models.tokens import head_within, tail_within
from ...record.branches import Branch
from ...record.items import Item, any_untrusted
from ..background_model import Ask, numbered, task_request
from ..passed_on import own_words, passed_on_spans
from ..quoting import as_one_line, stamp
from ..search.cues import QUESTION_MARKS
from .backlog import REPLY_TOKENS
from .claims import Lenient, Number

DOUBTED = "It is not clear that the owner meant this."
NOT_BORNE_OUT = "The owner's words do not bear it out."

_PROMPT = Path(__file__).with_name("verify.md").read_text(encoding="utf-8")
_MAY_UPDATE = (
    "\nIt may update this earlier word of the owner's. If the line plainly means the same person "
    "or thing, name that as it is named here: {}"
)
_LOOK_BACK = 6
_CONTEXT_TOKENS = 100
_AROUND_CHARS = 700
_UNPOINTED_TOKENS = 3_000

Verdict = Literal["yes", "no", "quoted", "reply", "unsure"]


@dataclass(frozen=True)
class Statement:
    """What is to be checked against one of the owner's lines."""

    line: Item
    quote: str
    """Words of that line, exactly as they stand there, or none."""
    wording: str | None
    """None if it was written with untrusted text in view."""
    replaces: Item | None = None
    """The fact that it is said to end. If that is the owner's word, it can lend its subject."""


def _as_verdict(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value).strip(" .").lower()


class _Ruling(Lenient):
    claim: Number = 1
    verdict: Annotated[Verdict, BeforeValidator(_as_verdict)]
    text: str = ""
    since: str = ""


@dataclass(frozen=True)
class FactOpinion:
    """What the check found. "reply" means an answer to something that it may not be shown."""

    verdict: Verdict
    text: str = ""
    """With a yes, the fact."""
    since: str = ""
    tainted: bool = False
    """Whether the question that it was shown is untrusted."""


def recent_talk(db: Connection, message: Item) -> list[Item]:
    """The message, after the last few before it."""
    branch = Branch.ending_at(db, message.id)
    return branch.messages(db, max(branch.length - 1 - _LOOK_BACK, 0), branch.length)


def holds_others_words(texts: Collection[Item]) -> bool:
    """Whether any is untrusted, or is the owner's and holds a forward or a quotation."""
    own = (each.text or "" for each in texts if each.origin == "owner")
    return any_untrusted(texts) or any(map(passed_on_spans, own))


def end_of_reply(text: str) -> str:
    return tail_within(text, REPLY_TOKENS)


async def verify(
    ask: Ask, talk: Sequence[Item], statements: Sequence[Statement], zone: tzinfo
) -> list[FactOpinion]:
    """An opinion on each. Of `talk`, the texts around them, only the owner's are shown."""
    own = [each for each in talk if each.origin == "owner" and each.is_trusted and each.text]
    opinions = await _ask(ask, own, dict(enumerate(statements)), {}, zone)
    asked = {each.id: each for each in talk if _can_be_confirmed(each)}
    answers = {
        at: statement
        for at, statement in enumerate(statements)
        if opinions[at].verdict == "reply" and statement.line.parent_id in asked
    }
    # A question that is untrusted must not be in view of what is decided about the other claims.
    for is_trusted in (True, False):
        questions = {key: each for key, each in asked.items() if each.is_trusted == is_trusted}
        group = {at: each for at, each in answers.items() if each.line.parent_id in questions}
        for at, opinion in (await _ask(ask, own, group, questions, zone)).items():
            opinions[at] = replace(opinion, tainted=not is_trusted)
    return [opinions[at] for at in range(len(statements))]


def _can_be_confirmed(item: Item) -> bool:
    """Whether it is the assistant's, and asks something if it may hold outside text."""
    if item.role != "assistant" or not item.text:
        return False
    return item.is_trusted or any(mark in end_of_reply(item.text) for mark in QUESTION_MARKS)


async def _ask(
    ask: Ask,
    own: Sequence[Item],
    statements: Mapping[int, Statement],
    questions: Mapping[int, Item],
    zone: tzinfo,
) -> dict[int, FactOpinion]:
    if not statements:
        return {}
    task = _task(own, list(statements.values()), questions, zone)
    rulings = read_list(await ask(task_request(_PROMPT, task)), "verdicts", _Ruling)
    by_number = {each.claim: each for each in rulings if each}
    return {
        at: _opinion(by_number.get(number), statement)
        for number, (at, statement) in enumerate(statements.items(), 1)
    }


def _opinion(ruling: _Ruling | None, statement: Statement) -> FactOpinion:
    if ruling is None:
        return FactOpinion("unsure")
    text = statement.wording or storable(ruling.text).strip()
    if ruling.verdict == "yes" and not 0 < len(text) <= FACT_CHARS:
        return FactOpinion("unsure")
    return FactOpinion(ruling.verdict, text, ruling.since)


def _task(
    own: Sequence[Item],
    statements: Sequence[Statement],
    questions: Mapping[int, Item],
    zone: tzinfo,
) -> str:
    # To word a fact takes the lines around it; to judge a wording, only its own.
    needs_context = any(each.wording is None or not each.quote for each in statements)
    cited = {each.line.id: each.line for each in statements}
    last = max(cited)
    context = {each.id: each for each in own if needs_context and each.id < last}
    lines, numbers = [], {}
    for key, line in sorted((context | cited).items()):
        if key in cited and (question := questions.get(line.parent_id or 0)):
            asked = as_one_line(end_of_reply(question.text or ""))
            lines.append(f"[{stamp(question.time, zone)}] Assistant: {asked}")
        quotes = [each.quote for each in statements if each.line.id == key]
        shown = as_one_line(_around(own_words(line.text or ""), quotes))
        lines.append(f"[{stamp(line.time, zone)}] Owner: {shown}")
        numbers[key] = len(lines)
    claims = []
    for number, statement in enumerate(statements, 1):
        claim = f"Claim {number}, line {numbers[statement.line.id]}"
        if statement.wording:
            claim += f", worded: {as_one_line(statement.wording)}"
        elif statement.quote:
            claim += f", no wording, points at: {as_one_line(statement.quote)}"
        else:
            claim += ", no wording"
        old = statement.replaces
        if not statement.wording and old and old.origin == "owner" and old.is_trusted:
            claim += _MAY_UPDATE.format(as_one_line(old.text or ""))
        claims.append(claim)
    return "\n".join(["<messages>", numbered(lines), "</messages>", *claims])


def _around(text: str, quotes: Sequence[str]) -> str:
    """The start of a line, which tells whose words follow, and what stands around the quotes."""
    if not quotes:
        return head_within(text, _CONTEXT_TOKENS)
    if not all(quotes):
        return head_within(text, _UNPOINTED_TOKENS)
    shown, stop = text[:_AROUND_CHARS], _AROUND_CHARS
    for at, size in sorted((text.find(each), len(each)) for each in quotes):
        if at - _AROUND_CHARS > stop:
            shown, stop = f"{shown} … ", at - _AROUND_CHARS
        end = max(stop, at + size + _AROUND_CHARS)
        shown, stop = shown + text[stop:end], end
    return shown
