"""Does turn 10,000 cost what turn 100 does? `python -m benchmarks.turns FOLDER [growth|cost]`"""

import argparse
import json
from pathlib import Path
from statistics import mean

from . import runs
from .provider import OBSERVER_SECONDS

TURNS_A_DAY = 50
_MESSAGES_IN_A_LONG_REPLY = 6


def growth(texts: list[str], turns: int) -> None:
    talk, middle = runs.Talk(texts[::2], texts[1::2]), min(1_000, turns)
    ours, stock = runs.everthread(talk, turns), runs.stock(talk, middle)
    early, late = mean(ours.cpu[100:200]), mean(ours.cpu[-100:])
    at_middle, stock_cpu = (mean(run.cpu[middle - 50 : middle]) for run in (ours, stock))
    total, fresh = (mean(column) for column in zip(*ours.requests, strict=True))
    print(f"CPU a turn without recall: {early * 1e3:.0f} ms in turns 100-200, ", end="")
    print(f"{late * 1e3:.0f} ms in the last 100: {late / early:.2f}x")
    print(
        f"CPU at turn {middle}: ours {at_middle * 1e3:.0f} ms, stock {stock_cpu * 1e3:.0f} ms: ",
        end="",
    )
    print(f"{stock_cpu / at_middle:.1f}x")
    indexing = mean(ours.indexing_cpu[100:200])  # Before the talk starts to repeat.
    print(f"then, after the turn, {indexing * 1e3:.0f} ms of indexing: ", end="")
    print(f"{stock_cpu / (at_middle + indexing):.1f}x with it")
    print(f"disk at turn {middle}: ours {ours.disk[middle] / 1e6:.1f} MB, ", end="")
    print(f"stock {stock.disk[middle] / 1e6:.0f} MB: {stock.disk[middle] / ours.disk[middle]:.0f}x")
    print("KB a turn:", {turn: round(size / turn / 1e3, 1) for turn, size in ours.disk.items()})
    print(f"tokens a request: {total:.0f}, of which {fresh:.0f} are not in the last one's prefix")
    print(f"turns as slow as the observer: {sum(wall >= OBSERVER_SECONDS for wall in ours.wall)}")


def cost(texts: list[str], turns: int) -> None:
    """With replies of an assistant's usual length, over the second half of the run."""
    step = _MESSAGES_IN_A_LONG_REPLY + 1
    replies = [
        " ".join(texts[start + 1 : start + step]) for start in range(0, len(texts) - step, step)
    ]
    for preset in ("standard", "frugal"):
        # Between an owner's turns there is time for the observer and the reflector to finish.
        run = runs.everthread(runs.Talk(texts[::step], replies), turns, preset, observer_seconds=0)
        total, fresh = (mean(column) for column in zip(*run.requests[turns // 2 :], strict=True))
        print(
            f"{preset}: {total:.0f} tokens a prompt; a day: {total * TURNS_A_DAY:.0f} in, ", end=""
        )
        print(f"{fresh * TURNS_A_DAY:.0f} of them outside the prefix, ", end="")
        print(f"{run.background_tokens / turns * TURNS_A_DAY:.0f} in the background")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="histories as JSON Lines; their texts are the talk"
    )
    parser.add_argument("measure", nargs="?", choices=["growth", "cost"], default="growth")
    parser.add_argument("--turns", type=int, help="10,000 for growth and 1,000 for cost by default")
    options = parser.parse_args()
    files = [
        path for path in sorted(options.folder.glob("*.jsonl")) if ".questions" not in path.name
    ]
    lines = (line for path in files for line in path.read_text(encoding="utf-8").splitlines())
    measure, usual = (growth, 10_000) if options.measure == "growth" else (cost, 1_000)
    measure([json.loads(line)["text"] for line in lines], options.turns or usual)
