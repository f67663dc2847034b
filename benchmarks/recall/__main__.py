"""Runs Everthread and its peers on the same data, and writes a table and a plot."""

import argparse
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from . import report
from .environment import python_with
from .measure import Figures, measure_apart

OURS = {
    "Everthread": "ours:default",
    "Everthread, fast": "ours:fast",
}
PEERS = {
    "LangGraph store": ("peers:langgraph_store", 1),
    "LangChain hybrid": ("peers:langchain_hybrid", 1),
    "mem0": ("peers:mem0", 1),
    "mem0, our embedder": ("peers:mem0_with_our_embedder", report.SAMPLED),
    "LangChain, cross-encoder": ("peers:langchain_reranked", report.SAMPLED),
}
CONTROLS = ("mem0, our embedder",)
"""In the table, but not in the plot."""


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recall", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds check/ and languages/")
    parser.add_argument("--out", type=Path, default=Path("build/recall"), help="for the results")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--hindsight", metavar="URL", help="add it, on this PostgreSQL database")
    parser.add_argument("--hindsight-every", type=int, default=report.SAMPLED, metavar="N")
    parser.add_argument("--resume", action="store_true", help="keep results already in --out")
    return parser.parse_args()


def main(options: argparse.Namespace) -> None:
    options.out.mkdir(parents=True, exist_ok=True)

    def run(factory: str, data: str, every: int = 1, needs: str | None = None) -> Figures:
        saved = options.out / f"{data}-{factory.partition(':')[2]}.json"
        if not (options.resume and saved.exists()):
            python = python_with(needs) if needs else sys.executable
            print(f"Measuring {factory} on {data}.", file=sys.stderr)
            figures = measure_apart(python, factory, options.folder / data, every)
            saved.write_text(json.dumps(asdict(figures)), encoding="utf-8")
        return Figures(**json.loads(saved.read_text(encoding="utf-8")))

    results = {name: run(factory, "check") for name, factory in OURS.items()}
    for name, (factory, every) in () if options.alone else PEERS.items():
        results[name] = run(factory, "check", every, "peers.txt")
    if options.hindsight:
        os.environ["HINDSIGHT_API_DATABASE_URL"] = options.hindsight
        every = options.hindsight_every
        results["Hindsight"] = run("hindsight:hindsight", "check", every, "hindsight.txt")
    languages = {
        "Everthread": run("ours:default", "languages", report.SAMPLED),
        "Everthread, fast": run("ours:fast", "languages"),
    }
    tables = f"{report.comparison(results)}\n\n{report.by_history(languages)}\n"
    (options.out / "recall.md").write_text(tables, encoding="utf-8")
    report.plot({n: results[n] for n in results if n not in CONTROLS}, options.out / "recall.png")
    print(tables)


main(arguments())
