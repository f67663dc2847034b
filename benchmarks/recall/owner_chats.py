"""`python -m benchmarks.recall.owner_chats`: the held-out half of the owner's questions.

Besides recall@10, it reports what a turn would get, with the relevance cut and the token budget.
"""

import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

from . import ours
from .examples import owner_half
from .report import table


def measure(effort: str) -> dict[str, float]:
    figures = defaultdict[str, list[float]](list)
    for history in owner_half(held_out=True):
        with tempfile.TemporaryDirectory() as home, ours.default(Path(home), effort=effort) as us:
            us.store(history)
            for question in history.questions:
                in_prompt = us.memory.recall(question.text, now=history.now)
                if not question.evidence:
                    figures["unanswerable: nothing recalled"].append(not in_prompt)
                    figures["unanswerable: hits"].append(len(in_prompt))
                    continue
                score = question.score(us.recall(question.text, history.now))
                figures["recall@10"].append(score)
                figures[f"recall@10, {history.path.stem}"].append(score)
                shown = {part[0] for hit in in_prompt for part in hit.excerpts}
                # In an empty home, a message's id is its line number.
                ids = {history.messages[item_id - 1]["id"] for item_id in shown}
                figures["evidence in the prompt"].append(mean(e in ids for e in question.evidence))
                figures["hits in the prompt"].append(len(in_prompt))
    return {name: mean(values) for name, values in sorted(figures.items())}


if __name__ == "__main__":
    full, fast = measure("full"), measure("fast")
    rows = [[name, f"{full[name]:.2f}", f"{fast[name]:.2f}"] for name in full]
    print(table(["figure", "full", "fast"], rows))
