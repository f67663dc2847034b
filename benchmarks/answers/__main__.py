"""Imports each history, asks its questions as the owner would, and has a model mark the replies.

The endpoints are Everthread's own settings, from the environment: EVERTHREAD_MODEL__* answers, and
EVERTHREAD_DEEP_MODEL__*, if set, judges.
"""

import argparse
import asyncio
import json
import re
import sys
import tempfile
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from everthread.agent import Agent, EverthreadError, Incoming, Terms
from everthread.config.editing import update_settings
from everthread.config.loading import load_settings
from everthread.config.paths import Home
from everthread.config.settings import Settings
from everthread.models.chat import Charge, Request
from everthread.models.tiers import Models, is_configured
from everthread.models.tokens import count_tokens

from .data import Case, Question, read_cases, sample_of

_JUDGE = Path(__file__).with_name("judge.md").read_text(encoding="utf-8")
_RUBRIC_JUDGE = Path(__file__).with_name("rubric.md").read_text(encoding="utf-8")
_UNANSWERABLE = "The conversations do not say. The reply is right only if it admits that."
_READING = {"memory_recall", "memory_read", "memory_search"}
_ASKING_TOKENS, _JUDGING_TOKENS, _WRITTEN_TOKENS = 2_500, 400, 200


class Unmetered:
    """The judge is used outside any agent, and so has no budget."""

    def spending(self, purpose: str, estimate: object) -> "nullcontext[Charge]":
        return nullcontext(Charge())


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.answers", description=__doc__)
    parser.add_argument(
        "data", type=Path, help="locomo10.json, a longmemeval_*.json, or a folder of BEAM's chats"
    )
    parser.add_argument("--out", type=Path, help="the results; a run goes on from what is there")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="each Nth question")
    parser.add_argument("--sample", type=int, metavar="N", help="N questions, even over the kinds")
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="of those, the ones whose id holds this text"
    )
    parser.add_argument(
        "--preferences", action="store_true", help="also ask *.preferences.questions"
    )
    parser.add_argument("--facts", action="store_true", help="extract facts before asking")
    parser.add_argument(
        "--prices", type=float, nargs=2, metavar=("IN", "OUT"), help="a million tokens"
    )
    parser.add_argument("--yes", action="store_true", help="run; without it, only show the cost")
    return parser.parse_args()


def cost(cases: list[Case], options: argparse.Namespace) -> str:
    questions = sum(len(case.questions) for case in cases)
    history = sum(count_tokens(each["text"]) for case in cases for each in case.messages)
    read = questions * (_ASKING_TOKENS + _JUDGING_TOKENS) + 3 * history * options.facts
    written = questions * _WRITTEN_TOKENS + history // 3 * options.facts
    price_in, price_out = options.prices or (0, 0)
    price = f", or {(read * price_in + written * price_out) / 1e6:.2f}" * bool(options.prices)
    return (
        f"{questions:,} questions are left, on {len(cases):,} histories: about {read:,} tokens in "
        f"and {written:,} out{price}. Each search that the model makes itself adds about "
        f"{_ASKING_TOKENS:,}."
    )


async def mark(settings: Settings, question: Question, reply: str) -> float | None:
    """From 0 for a wrong reply to 1 for a right one. None if the judge gave no verdict."""
    if not question.rubric:
        task = {"question": question.text, "expected": question.answer or _UNANSWERABLE}
        said = await judged(settings, _JUDGE, {**task, "reply": reply})
        verdicts = re.findall(r"\b(RIGHT|WRONG)\b", said)
        return float(verdicts[-1] == "RIGHT") if verdicts else None
    task = {"question": question.text, "rubric": question.rubric, "in_order": question.in_order}
    said = await judged(settings, _RUBRIC_JUDGE, {**task, "reply": reply})
    line = "".join(re.findall(r"MARKS\W*:(.*)", said)[-1:])
    marks = [float(each) for each in re.findall(r"\d*\.?\d+", line)]
    is_whole = len(marks) == len(question.rubric) and max(marks) <= 1
    return fmean(marks) if is_whole else None


async def judged(settings: Settings, rules: str, task: dict[str, Any]) -> str:
    written = json.dumps(task, indent=1, ensure_ascii=False)
    messages = [{"role": "system", "content": rules}, {"role": "user", "content": written}]
    models = Models(settings, Unmetered())
    try:
        return (await models.deep.complete(Request(messages), "judge")).text
    finally:
        await models.close()


def answer_all(case: Case, with_facts: bool, out: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        home, history = Home(Path(folder) / "home"), Path(folder) / "history.jsonl"
        history.write_text("\n".join(map(json.dumps, case.messages)), encoding="utf-8")
        update_settings(
            home,
            {
                "timezone": "UTC",
                "memory.facts": with_facts,
                "memory.background_tokens_per_day": 10**9,
            },
        )
        with Agent(home, background=False) as agent:
            agent.memory.import_file(history)
            if with_facts:
                agent.memory.permit_extraction()
                agent.work()
            terms, previous = Terms(tools=sorted(_READING)), None
            for question in case.questions:
                # Each takes the place of the last, so that no reply is recalled for the next.
                reply = agent.ask(
                    Incoming(question.text, terms=terms, replaces=previous, confirmed=True),
                    "asking",
                )
                previous = reply.message_id
                right = asyncio.run(mark(agent.settings, question, reply.text))
                calls = agent.runs.calls(int(reply.message_id))
                result: dict[str, Any] = {
                    "id": question.id,
                    "kind": question.kind,
                    "reply": reply.text,
                }
                result["calls"] = [f"{call.tool} {call.arguments}" for call in calls]
                with out.open("a", encoding="utf-8") as file:
                    print(json.dumps({**result, "right": right}), file=file)


def results_in(out: Path) -> list[dict[str, Any]]:
    lines = out.read_text(encoding="utf-8").splitlines() if out.exists() else []
    return [json.loads(line) for line in lines]


def table(results: list[dict[str, Any]]) -> str:
    """A reply with no verdict counts as wrong."""
    by_kind = defaultdict(list)
    for each in results:
        by_kind[each["kind"]].append(each)
    rows = ["| kind | questions | right | no verdict | searched further |", "|---|---|---|---|---|"]
    for kind, found in [*sorted(by_kind.items()), ("all", results)] if results else []:
        marks = [each["right"] for each in found]
        score = fmean(each or 0 for each in marks)
        searched = fmean(bool(each.get("calls")) for each in found)
        rows.append(
            f"| {kind} | {len(found)} | {score:.3f} | {marks.count(None)} | {searched:.2f} |"
        )
    return "\n".join(rows)


def main(options: argparse.Namespace) -> None:
    out = options.out or Path("build/answers") / f"{options.data.stem}.jsonl"
    cases = read_cases(options.data, preferences=options.preferences)
    if not cases:
        sys.exit(f"{options.data} holds no questions.")
    questions = [each for case in cases for each in case.questions][:: options.every]
    sample = sample_of(questions, options.sample or len(questions))
    chosen = [each.id for each in sample if options.only in each.id]
    left = set(chosen).difference(each["id"] for each in results_in(out))
    cases = [replace(c, questions=[q for q in c.questions if q.id in left]) for c in cases]
    cases = [case for case in cases if case.questions]
    print(cost(cases, options), file=sys.stderr)
    if cases and not options.yes:
        sys.exit("Add --yes to run.")
    with tempfile.TemporaryDirectory() as empty:
        settings = load_settings(Home(Path(empty)))
    if cases and (settings.database_url or not is_configured(settings.model)):
        sys.exit("Set EVERTHREAD_MODEL__NAME and its endpoint, and unset EVERTHREAD_DATABASE_URL.")
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        for case in cases:
            answer_all(case, options.facts, out)
    except EverthreadError as error:
        sys.exit(f"{error} Run the same command again to go on.")
    print(table(results_in(out)))


if __name__ == "__main__":
    main(arguments())
