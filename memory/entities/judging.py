"""Puts close calls to a model. It proposes; `merging.join` still refuses what cannot be."""

import asyncio
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from ...config.errors import InvalidOutput
from ...record.database import Record
from ...record.items import SELECT_ITEMS, Item
from ..background_model import Ask, task_request
from ..batches import samples
from ..batches.reader import Batch, Reader
from ..batches.skipping import WITHHELD, is_aside
from ..quoting import as_one_line
from . import labels, merging
from .labels import Label
from .merging import Decision
from .tables import mentions

JUDGE_JOB = "judge"

_PROMPT = Path(__file__).with_name("judge.md")
_CASES_A_REQUEST = 8
_PASSAGES = 3
_PASSAGE_CHARS = 240
_THINKING = re.compile(r"<think>.*?(?:</think>|\Z)", re.DOTALL)
_VERDICT = re.compile(r"^\W*(?:case )?(\d{1,3})\W+(same|different|unsure)\W*$", re.M | re.I)


@dataclass(frozen=True)
class _Side:
    """One of the two entities of a close call."""

    name: str
    heading: str
    passages: list[Item]


_Cases = dict[Decision, tuple[_Side, _Side]]

_SAMPLE_SIDE = _Side(samples.NAME, samples.NAME, samples.FACTS)
_SAMPLE: _Cases = {Decision(0, 0, None, "waiting", None): (_SAMPLE_SIDE, _SAMPLE_SIDE)}


async def judge(record: Record, ask: Ask, run_id: int | None) -> None:
    sample = partial(_verdicts, ask, _SAMPLE, Batch(samples.FACTS))
    while cases := await asyncio.to_thread(_next_cases, record, run_id):
        passages = {p.id: p for sides in cases.values() for side in sides for p in side.passages}
        reader = Reader(JUDGE_JOB, record, partial(_verdicts, ask, cases), sample)
        if judged := await reader.as_one(list(passages.values())):
            await asyncio.to_thread(_apply, record, judged[1], run_id)


async def _verdicts(ask: Ask, cases: _Cases, batch: Batch) -> dict[Decision, str]:
    """The model's verdicts on the cases that the batch has a passage for."""
    shown = {item.id for item in batch.texts}
    asked = {
        case: f"A: {_describe(one, shown)}\nB: {_describe(other, shown)}"
        for case, (one, other) in cases.items()
        if any(item.id in shown for item in (*one.passages, *other.passages))
    }
    task = "\n\n".join(f"Case {n}\n{text}" for n, text in enumerate(asked.values(), 1))
    answer = await ask(task_request(_PROMPT.read_text(encoding="utf-8"), task))
    answered = {int(n): word for n, word in _VERDICT.findall(_THINKING.sub("", answer.text))}
    verdicts = {case: answered[n].lower() for n, case in enumerate(asked, 1) if n in answered}
    if not verdicts:
        raise InvalidOutput("The model gave no verdict on which names are the same.")
    return verdicts


def _next_cases(record: Record, run_id: int | None) -> _Cases:
    cases: _Cases = {}
    with record.write() as db:
        while not cases and (waiting := merging.close_calls(db, _CASES_A_REQUEST)):
            for case in waiting:
                one, other = labels.by_id(db, case[:2]).values()
                sides = _side_of(db, one), _side_of(db, other)
                if one.entity_id == other.entity_id:
                    merging.retract(db, [case])
                elif all(side.passages for side in sides):
                    cases[case] = sides
                else:  # With nothing that may be shown, the model could only be unsure.
                    merging.decide(db, one.id, other.id, None, "model", run_id)
    return cases


def _side_of(db: Connection, label: Label) -> _Side:
    group = labels.fit_to_show(db, label.entity_id)
    names = dict.fromkeys(each.name for each in [label, *group])
    about = dict.fromkeys(filter(None, [label.type, *(each.qualifier for each in group)]))
    heading = as_one_line(f"{', '.join(list(names)[:6])} ({'; '.join(list(about)[:6])})")
    own = (mentions.c.label_id == label.id, ~WITHHELD, ~is_aside(JUDGE_JOB))
    newest = SELECT_ITEMS.join(mentions).where(*own).order_by(mentions.c.time.desc())
    return _Side(label.name, heading, [Item(*row) for row in db.execute(newest.limit(_PASSAGES))])


def _describe(side: _Side, shown: set[int]) -> str:
    lines = [side.heading]
    for item in side.passages:
        if item.id in shown:
            text = item.text or ""
            start = max(text.find(side.name) - _PASSAGE_CHARS // 2, 0)
            passage = f"{item.speaker or 'Note'}: {text[start : start + _PASSAGE_CHARS]}"
            lines.append(f"  - [{item.time:%Y-%m-%d}] {as_one_line(passage)}")
    return "\n".join(lines)


def _apply(record: Record, verdicts: dict[Decision, str], run_id: int | None) -> None:
    with record.write() as db:
        for case, verdict in verdicts.items():
            # While the model thought, a name may have been erased, or the owner may have decided.
            if case not in merging.decisions_about(db, [case.low_id]):
                continue
            one, other = labels.by_id(db, case[:2]).values()
            if verdict != "same" or not merging.join(db, one.id, other.id, "model", run_id):
                apart = verdict == "different" and one.entity_id != other.entity_id
                merging.decide(db, one.id, other.id, False if apart else None, "model", run_id)
            merging.reconsider(db, [one, other])
