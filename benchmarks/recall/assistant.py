"""`python -m benchmarks.recall.assistant FOLDER`: the evidence that reaches the first request.

Each chat between an owner and an assistant is imported with its preferences. Everthread is asked
each question as a turn in a new thread. A peer's hits fill the budget that Everthread may average.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean

from .environment import python_with
from .first_request import BUDGET_TOKENS, PREFERENCES, Asked
from .measure import ONE_THREAD, ROOT
from .report import table

SYSTEMS = {
    "everthread": ("turns:everthread", None),
    "hybrid": ("peers:langchain_hybrid", "peers.txt"),
    "mem0": ("peers:mem0", "peers.txt"),
    "cross-encoder": ("peers:langchain_reranked", "peers.txt"),
    "hindsight": ("hindsight:hindsight", "hindsight.txt"),
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}.assistant", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the chats, such as assistant/check")
    parser.add_argument("--preferences", type=Path, help="for chats that have none of their own")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS)[:-1])
    parser.add_argument("--hindsight", metavar="URL", help="add it, on this PostgreSQL database")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="ask every Nth question")
    parser.add_argument("--chats", type=int, metavar="N", help="use only the first N chats")
    parser.add_argument("--out", type=Path, default=Path("build/recall"), help="for the results")
    parser.add_argument("--resume", action="store_true", help="keep results already in --out")
    return parser.parse_args()


def run(system: str, options: argparse.Namespace) -> list[Asked]:
    """Measure it in a process of its own, which may be in the peers' environment."""
    sample = f"{options.folder.name}-{options.chats or 'all'}-{options.every}"
    saved = options.out.resolve() / f"assistant-{sample}-{system}.json"
    if not (options.resume and saved.exists()):
        factory, needs = SYSTEMS[system]
        python = python_with(needs) if needs else sys.executable
        task = {
            "factory": f"{__package__}.{factory}",
            "folder": str(options.folder.resolve()),
            "preferences": options.preferences and str(options.preferences.resolve()),
            "every": options.every,
            "chats": options.chats,
        }
        print(f"Measuring {system}.", file=sys.stderr)
        command = [python, "-m", f"{__package__}.first_request", json.dumps(task), saved]
        subprocess.run(command, cwd=ROOT, env=os.environ | ONE_THREAD, check=True, stdout=2)
    return [Asked(**each) for each in json.loads(saved.read_text(encoding="utf-8"))]


def tables(results: dict[str, list[Asked]]) -> str:
    rows, by_category = [], defaultdict[str, list[str]](list)
    for system, asked in results.items():
        row = [system]
        for is_preference in (False, True):
            part = [each for each in asked if (each.category == PREFERENCES) == is_preference]
            if part:
                row.append(f"{mean(each.score for each in part):.3f} ({len(part)})")
                row.append(f"{mean(each.tokens for each in part):.0f}")
            else:
                row += ["", ""]
        rows.append([*row, f"{mean(each.seconds for each in asked):.3f}"])
        for category in sorted({each.category for each in asked}):
            scores = [each.score for each in asked if each.category == category]
            by_category[category].append(f"{mean(scores):.2f}")
    header = ["system", "evidence (questions)", "tokens", "preferences", "tokens", "CPU s a search"]
    categories = [[category, *scores] for category, scores in by_category.items()]
    return f"{table(header, rows)}\n\n{table(['category', *results], categories)}\n"


def main(options: argparse.Namespace) -> None:
    options.out.mkdir(parents=True, exist_ok=True)
    systems = options.systems
    if options.hindsight:
        os.environ["HINDSIGHT_API_DATABASE_URL"] = options.hindsight
        systems = dict.fromkeys([*systems, "hindsight"])
    print(f"Each peer has {BUDGET_TOKENS} tokens a question.", file=sys.stderr)
    print(tables({system: run(system, options) for system in systems}))


if __name__ == "__main__":
    main(arguments())
