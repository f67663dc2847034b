"""`python -m benchmarks.recall FOLDER`: recall@10 and its cost, for each set in the folder."""

import argparse
import sys
from pathlib import Path

from .measure import measure_apart


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds check/ and languages/")
    parser.add_argument("--every", type=int, default=1, help="ask only every nth question")
    options = parser.parse_args()
    print("| set | questions | recall@10 | CPU s a query | import, messages a CPU s |")
    print("|---|---|---|---|---|")
    for name in ("check", "languages"):
        figures = measure_apart(
            sys.executable, "ours:default", options.folder / name, options.every
        )
        asked = sum(map(len, figures.scores.values()))
        costs = f"{figures.query_seconds:.3f} | {figures.messages_a_second:.0f}"
        print(f"| {name} | {asked} | {figures.recall:.3f} | {costs} |")


main()
