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
from typing import Any

from everthread.agent import Agent, EverthreadError, Incoming, Terms
from everthread.config.editing import update_settings
from everthread.config.loading import load_settings
from everthread.config.paths import Home
from everthread.config.settings import Settings
from everthread.models.chat import Charge, Request
from everthread.models.tiers import Models, is_configured
from everthread.models.tokens import count_tokens

from .data import Case, Question, read_cases

_JUDGE = Path(__file__).with_name("judge.md").read_text(encoding="utf-8")
_UNANSWERABLE = "The conversations do not say. The reply is right only if it admits that."
_READING = {"memory_recall", "memory_read"}
_ASKING_TOKENS, _JUDGING_TOKENS, _WRITTEN_TOKENS = 2_500, 400, 200


class Unmetered:
    """The judge is used outside any agent, and so has no budget."""

    def spending(self, purpose: str, estimate: object) -> "nullcontext[Charge]":
        return nullcontext(Charge())


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.answers", description=__doc__)
    parser.add_argument("data", type=Path, help="locomo10.json, or a longmemeval_*.json")
    parser.add_argument("--out", type=Path, help="the results; a run goes on from what is there")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="each Nth question")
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


async def mark(settings: Settings, question: Question, reply: str) -> bool | None:
    """None if the judge gave no verdict."""
    expected = question.answer or _UNANSWERABLE
    task = json.dumps(
        {"question": question.text, "expected": expected, "reply": reply},
        indent=1,
        ensure_ascii=False,
    )
    messages = [{"role": "system", "content": _JUDGE}, {"role": "user", "content": task}]
    models = Models(settings, Unmetered())
    try:
        answer = await models.deep.complete(Request(messages), "judge")
    finally:
        await models.close()
    verdicts = re.findall(r"\b(RIGHT|WRONG)\b", answer.text)
    return verdicts[-1] == "RIGHT" if verdicts else None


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
                result = {"id": question.id, "kind": question.kind, "reply": reply.text}
                with out.open("a", encoding="utf-8") as file:
                    print(json.dumps({**result, "right": right}), file=file)


def results_in(out: Path) -> list[dict[str, Any]]:
    lines = out.read_text(encoding="utf-8").splitlines() if out.exists() else []
    return [json.loads(line) for line in lines]


def table(results: list[dict[str, Any]]) -> str:
    marks = defaultdict(list)
    for each in results:
        marks[each["kind"]].append(each["right"])
    groups = [*sorted(marks.items()), ("all", [each["right"] for each in results])]
    rows = (
        f"| {kind} | {len(found)} | {found.count(True) / len(found):.3f} | {found.count(None)} |"
        for kind, found in groups
        if found
    )
    return "\n".join(["| kind | questions | right | no verdict |", "|---|---|---|---|", *rows])


def main(options: argparse.Namespace) -> None:
    out = options.out or Path("build/answers") / f"{options.data.stem}.jsonl"
    cases = read_cases(options.data)
    chosen = [each.id for case in cases for each in case.questions][:: options.every]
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
