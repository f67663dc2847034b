"""`python -m benchmarks.recall.fit FOLDER` fits the ranker's weights and writes them to its source.

It reads the folder's `tune/` and `assistant/tune/`, half of the owner's questions and two of the
lives, and never `check/`.
"""

import argparse
from pathlib import Path

import numpy as np

from everthread.config.sections import RecallSettings
from everthread.memory.search import weights as weights_module
from everthread.memory.search.ranking import logit_gain
from everthread.memory.search.signals import CHOSEN
from everthread.memory.search.weights import WITH_PEOPLE
from everthread.models.encoders import Reranker

from .answerable import holds_answer
from .data import histories
from .examples import Example, examples_of, fit, fit_shares, owner_half
from .first_request import chats

_READ = 20
_NOT_FOR_PEOPLE = ("cross_encoder", "like_the_leaders")


def read_by_cross_encoder(example: Example, weights: dict[str, float]) -> Example:
    scores = example.scores(weights)
    rows = np.argsort(-scores)[:_READ]
    texts = [example.passages[row] for row in rows]
    logits = Reranker(RecallSettings().reranker).score(example.question, texts)
    signals = {"signals": scores[rows], "cross_encoder": np.array(list(map(logit_gain, logits)))}
    return Example(example.question, signals, example.worth[rows], texts)


def with_people(folder: Path, homes: Path | None) -> dict[str, float]:
    chosen = [*histories(folder / "tune"), *owner_half(held_out=False)]
    examples = examples_of(([each] for each in chosen), homes=homes)
    weights = fit(examples, [name for name in WITH_PEOPLE if name not in _NOT_FOR_PEOPLE])
    read = [read_by_cross_encoder(each, weights) for each in examples[::3]]
    blend = fit(read, ["signals", "cross_encoder"])
    return WITH_PEOPLE | weights | {"cross_encoder": blend["cross_encoder"] / blend["signals"]}


def with_assistant(folder: Path, homes: Path | None, prior: dict[str, float]) -> dict[str, float]:
    chosen = [*chats(folder / "assistant" / "tune"), *([x] for x in owner_half(held_out=False))]
    examples = examples_of(chosen, None, homes)
    names = [name for name in examples[0].signals if name not in CHOSEN]
    # On these chats, any weight for the cross-encoder lowered the evidence that was shown.
    return fit_shares(examples, names, prior) | {"cross_encoder": 0.0}


def main(options: argparse.Namespace) -> None:
    people = WITH_PEOPLE if options.keep_people else with_people(options.folder, options.homes)
    assistant = with_assistant(options.folder, options.homes, people)
    lines = [f'"""{weights_module.__doc__}"""\n']
    fitted = {"WITH_PEOPLE": people, "WITH_ASSISTANT": assistant}
    for title, weights in (fitted | {"HOLDS_ANSWER": holds_answer(options.homes)}).items():
        entries = (f'    "{name}": {round(weight, 2)},' for name, weight in weights.items())
        lines += [f"{title} = {{", *entries, "}"]
    Path(weights_module.__file__).write_text("\n".join([*lines, ""]), encoding="utf-8")
    print(*lines[1:], sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recall.fit", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds tune/ and assistant/tune/")
    parser.add_argument("--homes", type=Path, help="keep the homes here, to embed each chat once")
    parser.add_argument("--keep-people", action="store_true", help="leave WITH_PEOPLE as it is")
    main(parser.parse_args())
