"""Puts close calls to a model. It proposes; `merging.join` still refuses what cannot be."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from pathlib import Path

from sqlalchemy import Connection, select

from ...config.errors import ModelError
from ...models.chat import Answer, Request
from ..quoting import as_one_line
from ..record.database import Record
from ..record.schema import items
from . import decisions, labels, merging
from .decisions import Decision
from .labels import Label
from .tables import mentions

Ask = Callable[[Request], Awaitable[Answer]]

_PROMPT = Path(__file__).with_name("judge.md")
_CASES_A_REQUEST = 8
_PASSAGES = 3
_PASSAGE_CHARS = 240
_THINKING = re.compile(r"<think>.*?(?:</think>|\Z)", re.DOTALL)
_VERDICT = re.compile(r"^\W*(?:case )?(\d{1,3})\W+(same|different|unsure)\W*$", re.M | re.I)


async def judge(record: Record, ask: Ask, run_id: int | None) -> None:
    while cases := await asyncio.to_thread(_next_cases, record):
        task = "\n\n".join(f"Case {n}\n{text}" for n, text in enumerate(cases.values(), 1))
        instructions = {"role": "system", "content": _PROMPT.read_text(encoding="utf-8")}
        answer = await ask(Request([instructions, {"role": "user", "content": task}]))
        said = {int(n): word for n, word in _VERDICT.findall(_THINKING.sub("", answer.text))}
        verdicts = {case: said[n].lower() for n, case in enumerate(cases, 1) if n in said}
        if not verdicts:
            raise ModelError("The model gave no verdict on which names are the same.")
        await asyncio.to_thread(_apply, record, verdicts, run_id)


def _next_cases(record: Record) -> dict[Decision, str]:
    cases: dict[Decision, str] = {}
    with record.write() as db:
        while not cases and (waiting := decisions.waiting(db, _CASES_A_REQUEST)):
            for case in waiting:
                one, other = labels.by_id(db, case[:2]).values()
                if one.entity_id == other.entity_id:
                    decisions.retract(db, [case])
                else:
                    cases[case] = f"A: {_describe(db, one)}\nB: {_describe(db, other)}"
    return cases


def _describe(db: Connection, label: Label) -> str:
    group = labels.beside(db, [label.id])
    names = dict.fromkeys(each.name for each in [label, *group])
    about = dict.fromkeys(filter(None, [label.type, *(each.qualifier for each in group)]))
    lines = [as_one_line(f"{', '.join(list(names)[:6])} ({'; '.join(list(about)[:6])})")]
    newest = select(items.c.time, items.c.speaker, items.c.text).join(mentions)
    newest = newest.where(mentions.c.label_id == label.id).order_by(mentions.c.time.desc())
    for time, speaker, text in db.execute(newest.limit(_PASSAGES)):
        start = max(text.find(label.name) - _PASSAGE_CHARS // 2, 0)
        passage = f"{speaker or 'Note'}: {text[start : start + _PASSAGE_CHARS]}"
        lines.append(f"  - [{time:%Y-%m-%d}] {as_one_line(passage)}")
    return "\n".join(lines)


def _apply(record: Record, verdicts: dict[Decision, str], run_id: int | None) -> None:
    with record.write() as db:
        for case, verdict in verdicts.items():
            # While the model thought, a name may have been erased, or the owner may have decided.
            if case not in decisions.about(db, [case.low_id]):
                continue
            one, other = labels.by_id(db, case[:2]).values()
            if verdict != "same" or not merging.join(db, one.id, other.id, "model", run_id):
                apart = verdict == "different" and one.entity_id != other.entity_id
                decisions.decide(db, one.id, other.id, False if apart else None, "model", run_id)
            merging.reconsider(db, [one, other])
