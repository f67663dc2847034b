"""Does turn 10,000 cost what turn 100 does? `python -m benchmarks.turns FOLDER`"""

import argparse
from pathlib import Path
from statistics import mean

from . import runs
from .provider import OBSERVER_SECONDS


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="histories as JSON Lines; their texts are the talk"
    )
    parser.add_argument("--turns", type=int, default=10_000)
    options = parser.parse_args()
    growth(runs.texts_in(options.folder), options.turns)
