"""`python -m benchmarks.recall.signals FOLDER`: what each group of signals adds.

For each row the weights are fitted anew, as `fit` does, and judged on questions they never saw.
"""

import sys
from pathlib import Path
from statistics import mean

from .data import histories
from .examples import examples_of, fit, owner_half
from .report import table

GROUPS = {
    "the message's own words and meaning": ["words", "meaning"],
    "who spoke": ["speaker", "first_named"],
    "dates": ["said_in_period", "said_near_period", "refers_to_period", "tells_when"],
    "the question it answers, and the message before": ["question_answered", "meaning_before"],
    "the exchange": ["words_in_exchange", "meaning_in_exchange"],
    "the stretch of talk": ["words_in_stretch", "meaning_in_stretch"],
    "kindred words": ["kindred_words"],
    "its form": ["echo", "length", "is_question", "tells_detail"],
}


def main(folder: Path) -> None:
    fitting = examples_of(
        [each] for each in histories(folder / "tune") + owner_half(held_out=False)
    )
    held_out = histories(folder / "check"), owner_half(held_out=True)
    judged = [examples_of([each] for each in chosen) for chosen in held_out]
    names, rows = [], []
    for group, added in GROUPS.items():
        names += added
        weights = fit(fitting, names)
        rows.append([group, *(f"{mean(e.recall(weights) for e in each):.3f}" for each in judged)])
    print(table(["signals, each row adding to the last", "check", "owner's chats"], rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
