"""The check by which a fact gains the owner's word. Its model sees only the owner's own lines.

A wording that was written with untrusted text in view is not shown to it either, since that could
carry an instruction. The check then words the fact itself.
"""

from collections.abc import Awaitable, Callable
from datetime import tzinfo
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import Connection

from ...models.chat import Answer, Request
from ...models.structured import read_list
from ...models.tokens import head_within
from ...record.branches import Branch
from ...record.items import Item
from ..quoting import as_one_line, stamp
from .claims import plain_words

Ask = Callable[[Request], Awaitable[Answer]]

_VERIFY_PROMPT = Path(__file__).with_name("verify.md").read_text(encoding="utf-8")
_SUPERSEDE_PROMPT = Path(__file__).with_name("supersede.md").read_text(encoding="utf-8")
_LOOK_BACK = 6
_EARLIER_TOKENS, _LAST_TOKENS = 200, 3_000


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
    """The fact that the last line states. `quote` is words of that line; `wording` is trusted."""
    shown = []
    for line in lines:
        text = head_within(line.text or "", _LAST_TOKENS if line is lines[-1] else _EARLIER_TOKENS)
        shown.append(f"[{stamp(line.time, zone)}] {as_one_line(text)}")
    task = "<messages>\n{}\n</messages>".format("\n".join(shown))
    if quote:  # Only its words are known to be the owner's, and not what stands between them.
        task += f"\nThe words pointed at: {plain_words(quote)}"
    if wording:
        task += f"\nThe proposed wording: {as_one_line(wording)}"
    found = read_list(await ask(_request(_VERIFY_PROMPT, task)), "facts", Statement)
    return next((each for each in found if each and each.text.strip()), None)


async def supersedes(ask: Ask, new: str, old: str) -> bool:
    task = f"Old: {as_one_line(old)}\nNew: {as_one_line(new)}"
    verdicts = read_list(await ask(_request(_SUPERSEDE_PROMPT, task)), "verdicts", _Verdict)
    return any(each and each.replaces for each in verdicts)


def _request(instructions: str, task: str) -> Request:
    return Request([{"role": "system", "content": instructions}, {"role": "user", "content": task}])
