"""`python -m benchmarks.recall.fit FOLDER` fits the ranker's weights and writes them to its source.

It reads the folder's `tune/` and half of the owner's questions, and never `check/`.
"""

import sys
from pathlib import Path

import numpy as np

from everthread.config.sections import RecallSettings
from everthread.memory.search import weights as weights_module
from everthread.memory.search.ranking import logit_gain
from everthread.memory.search.signals import CHOSEN
from everthread.models.encoders import Reranker

from .data import histories
from .examples import Example, examples_of, fit, owner_half

_READ = 20


def read_by_cross_encoder(example: Example, weights: dict[str, float]) -> Example:
    scores = example.scores(weights)
    rows = np.argsort(-scores)[:_READ]
    texts = [example.passages[row] for row in rows]
    logits = Reranker(RecallSettings().reranker).score(example.question, texts)
    signals = {"signals": scores[rows], "cross_encoder": np.array(list(map(logit_gain, logits)))}
    return Example(example.question, signals, example.worth[rows], texts)


def main(folder: Path) -> None:
    examples = examples_of([*histories(folder / "tune"), *owner_half(held_out=False)])
    weights = fit(examples, [name for name in examples[0].signals if name not in CHOSEN])
    read = [read_by_cross_encoder(each, weights) for each in examples[::3]]
    blend = fit(read, ["signals", "cross_encoder"])
    lines = [
        f'"""{weights_module.__doc__}"""\n',
        "FITTED = {",
        *(f'    "{name}": {round(weight, 2)},' for name, weight in weights.items()),
        "}",
        f"CROSS_ENCODER = {round(blend['cross_encoder'] / blend['signals'], 2)}\n",
    ]
    Path(weights_module.__file__).write_text("\n".join(lines), encoding="utf-8")
    print(*lines[1:], sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
