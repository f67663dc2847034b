"""Has the replies marked, and works out a run's scores."""

import json
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from everthread.agent import Agent

from .life import add_line, read_lines
from .proxy import NoAnswer
from .recording import json_in, listed_in
from .shown import STATEMENTS, Memories
from .steps import Run

_PROMPT = Path(__file__).with_name("marking.md").read_text(encoding="utf-8")
_CASES_A_REQUEST = 20


@dataclass(frozen=True)
class Proposal:
    """Something that the model wanted stored, and whether it was."""

    kind: str
    text: str
    kept: bool


def mark(run: Run) -> None:
    """Have the judge mark the replies that have no mark yet."""
    replies, marks = _by_id(run.folder / "replies.jsonl"), run.folder / "marks.jsonl"
    unmarked = replies.keys() - _by_id(marks).keys()
    left = [each for each in run.life.questions if each.id in unmarked]

    def ask(start: int) -> None:
        cases = dict(enumerate(left[start : start + _CASES_A_REQUEST], 1))
        lines = ["The owner has said:", *(f"- {rule}" for rule in run.life.rules), "", "Cases:"]
        for number, each in cases.items():
            case = {"question": each.question, "expected": each.answer}
            case["reply"] = replies[each.id]["reply"]
            lines.append(f"{number}. {json.dumps(case, ensure_ascii=False)}")
        task = {"role": "user", "content": "\n".join(lines)}
        said = run.proxy.answer({"messages": [{"role": "system", "content": _PROMPT}, task]})
        for given in json_in(said.text).get("marks", []):
            is_whole = all(isinstance(given.get(name), bool) for name in ("right", "goes_against"))
            if is_whole and (question := cases.pop(given.get("case"), None)):
                add_line(marks, {**given, "id": question.id})
        if cases:
            raise NoAnswer(f"The judge gave no verdict on {[each.id for each in cases.values()]}.")

    with ThreadPoolExecutor() as pool:
        list(pool.map(ask, range(0, len(left), _CASES_A_REQUEST)))


def scores(run: Run) -> dict[str, Any]:
    """The figures of the steps that have been run, and under `details` what went wrong."""
    log = read_lines(run.proxy.log)
    background = [each for each in log if each["step"] == "history"]
    with run.settings(), Agent.open(run.home, background=False) as agent:
        proposals = [*_of_facts(agent, background), *_of_nights(agent)]
    tokens = Counter[str]()
    for each in background:
        tokens[each["kind"]] += each["tokens"]
    figures = {
        "background_tokens_a_day": tokens.total() // len(run.life.days),
        "proposals": len(proposals),
        "proposals_kept": sum(each.kept for each in proposals),
    }
    details: dict[str, Any] = {
        "requests": Counter(each["kind"] for each in log),
        "background_tokens": tokens,
        "refused": [f"{each.kind}: {each.text}" for each in proposals if not each.kept],
    }
    if asked := _by_id(run.folder / "replies.jsonl") or _by_id(run.folder / "needs.jsonl"):
        details["lacking"], details["sensitive"] = lacking, sensitive = _of_requests(run, asked)
        figures["questions"] = len(asked)
        figures["have_what_they_need"] = len(asked) - len(lacking)
        figures["show_something_sensitive"] = len(sensitive)
    if marks := _by_id(run.folder / "marks.jsonl"):
        figures["marked"] = len(marks)
        figures["right"] = sum(each["right"] for each in marks.values())
        figures["go_against"] = sum(each["goes_against"] for each in marks.values())
        details["faulted"] = [
            {**each, "reply": asked[key]["reply"]}
            for key, each in marks.items()
            if each["goes_against"] or not each["right"]
        ]
    return {**figures, "details": details}


def _by_id(path: Path) -> dict[str, dict[str, Any]]:
    return {each["id"]: each for each in read_lines(path)}


def _of_requests(run: Run, asked: dict[str, dict[str, Any]]) -> tuple[dict, dict]:
    """By question, the needed messages that its first request lacks, and the sensitive it shows."""
    lacking, sensitive = {}, {}
    for each in run.life.questions:
        if each.id in asked:
            carried, name = asked[each.id]["carried"], f"{each.id} {each.question}"
            stated = {key for key, by in carried.items() for m in by if m.startswith(STATEMENTS)}
            if missing := [group for group in each.needs if stated.isdisjoint(group)]:
                lacking[name] = missing
            if shown := asked[each.id]["secrets"]:
                sensitive[name] = shown
    return lacking, sensitive


def _of_facts(agent: Agent, log: list[dict[str, Any]]) -> Iterator[Proposal]:
    facts = [hit for hit in Memories(agent).hits.values() if hit.kind == "fact"]
    ended = [fact.text for fact in facts if fact.details.get("valid_to")]
    comparisons = [each for each in log if each["kind"] == "relate"]
    refused = {each.text for each in agent.refused.all(10_000)}
    for at, reading in enumerate(log):
        if reading["kind"] != "extract":
            continue
        # The check may reword a fact, so those that went on to be compared are counted.
        rest = takewhile(lambda each: each["kind"] != "extract", log[at + 1 :])
        compared = (
            each["request"].partition("New:")[2] for each in rest if each["kind"] == "relate"
        )
        passed = sum(len(list(listed_in(each))) for each in compared)
        texts = [str(fact.get("text")) for fact in json_in(reading["answer"]).get("facts", [])]
        for number, text in enumerate(sorted(texts, key=refused.__contains__)):
            yield Proposal("fact", text, number < passed and text not in refused)
    for each in comparisons:
        lines = dict(listed_in(each["request"]))
        for relation in json_in(each["answer"]).get("relations", []):
            for old in relation.get("replaces") or []:
                pair = " / ".join(lines.get(str(n), "?") for n in (relation.get("fact"), old))
                yield Proposal("replacement", pair, any(text in pair for text in ended))


def _of_nights(agent: Agent) -> Iterator[Proposal]:
    for night in agent.night.journal.runs(10_000):
        for entry in night.entries:
            text = f"{entry.summary} ({entry.status}: {entry.reason})"
            yield Proposal(entry.action, text, entry.status == "applied")
