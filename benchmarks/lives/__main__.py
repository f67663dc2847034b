"""Runs a made-up life against a model, in steps. A step that was stopped goes on where it was.

history    takes the history in, and does all background work
prompts    runs the prompts that a history does not reach, on a copy; it begins anew if stopped
needs      makes each question's first request, and needs no model
questions  has the model answer each question
marks      has the judge mark the replies
scores     prints the figures, and writes them with what went wrong to HOME/scores.json

EVERTHREAD_MODEL__BASE_URL, __NAME and __API_KEY name an OpenAI-compatible model, and
EVERTHREAD_DEEP_MODEL__* the judge. Their answers are recorded in HOME/answers.jsonl.
"""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from everthread.agent import EverthreadError

from .life import DATA, Life, read_lines
from .proxy import Endpoint, NoAnswer, Proxy, Source, replaying
from .recording import Said
from .scores import mark, scores
from .steps import Run

_STEPS = ("history", "prompts", "needs", "questions", "marks", "scores")


def arguments(given: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.lives",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("life", metavar="LIFE", help=f"a folder, or the name of one in {DATA}")
    parser.add_argument("folder", metavar="HOME", type=Path, help="where the run is kept")
    usual = ["history", "questions", "marks", "scores"]
    parser.add_argument("--steps", nargs="+", choices=_STEPS, default=usual)
    parser.add_argument("--parts", type=int, default=2, help="in how many the history goes in")
    parser.add_argument("--at-once", type=int, default=5, help="questions, each on its own copy")
    parser.add_argument("--replay", type=Path, metavar="ANSWERS", help="in place of the models")
    options = parser.parse_args(given)
    if min(options.parts, options.at_once) < 1:
        parser.error("--parts and --at-once must be at least 1")
    return options


def source_for(step: str, options: argparse.Namespace) -> Source:
    if step in ("needs", "scores"):
        return lambda *_: Said("Noted.", [])
    if options.replay:
        return replaying(options.replay)
    prefix = "EVERTHREAD_DEEP_MODEL__" if step == "marks" else "EVERTHREAD_MODEL__"
    url, name, key = (os.environ.get(prefix + each) for each in ("BASE_URL", "NAME", "API_KEY"))
    if not url:
        sys.exit(f"Set {prefix}BASE_URL, or give --replay.")
    return Endpoint(url, name or "default", key or "none", options.folder / "answers.jsonl")


def take(step: str, run: Run, options: argparse.Namespace) -> None:
    parts = read_lines(run.folder / "parts.jsonl")
    if step == "history":
        run.history(parts[0]["of"] if parts else options.parts)
    elif not parts or len(parts) < parts[0]["of"]:
        sys.exit("Finish the history step first.")
    elif step == "prompts":
        run.prompts()
    elif step == "needs":
        (run.folder / "needs.jsonl").unlink(missing_ok=True)
        run.questions(run.folder / "needs.jsonl", 1)
    elif step == "questions":
        run.questions(run.folder / "replies.jsonl", options.at_once)
    elif step == "marks":
        mark(run)
    else:
        found = scores(run)
        written = json.dumps(found, indent=1, ensure_ascii=False)
        (run.folder / "scores.json").write_text(written, encoding="utf-8")
        print(json.dumps({**found, "details": str(run.folder / "scores.json")}, indent=1))


def main(given: Sequence[str] | None = None) -> None:
    options = arguments(given)
    place = Path(options.life) if Path(options.life).is_dir() else DATA / options.life
    if not (place / "history.jsonl").is_file():
        sys.exit(f"There is no life in {place}.")
    sources = {step: source_for(step, options) for step in _STEPS if step in options.steps}
    options.folder.mkdir(parents=True, exist_ok=True)
    for step, source in sources.items():
        with Proxy(source, options.folder / "requests.jsonl", step) as proxy:
            try:
                take(step, Run(Life(place), options.folder, proxy), options)
            except (NoAnswer, EverthreadError) as error:
                sys.exit(f"The {step} step stopped. {error}")


if __name__ == "__main__":
    main()
