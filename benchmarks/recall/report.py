"""The table and the plot of recall against cost."""

from pathlib import Path
from statistics import mean

from .measure import Figures

SAMPLED = 3
"""The slowest systems get every third question, so every system is also scored on those."""


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def on_sample(figures: Figures) -> float | None:
    if SAMPLED % figures.every:
        return None
    step = SAMPLED // figures.every
    return mean(score for scores in figures.scores.values() for score in scores[::step])


def comparison(results: dict[str, Figures]) -> str:
    header = ["system", "questions", "recall@10", "on every third", "CPU s a query"]
    rows = [
        [
            name,
            str(sum(map(len, each.scores.values()))),
            f"{each.recall:.3f}",
            f"{sampled:.3f}" if (sampled := on_sample(each)) else "",
            f"{each.query_seconds:.3f}",
            f"{each.messages_a_second:.0f}",
        ]
        for name, each in results.items()
    ]
    return table([*header, "import, messages a CPU s"], rows)


def by_history(results: dict[str, Figures]) -> str:
    names = list(next(iter(results.values())).scores)
    rows = [
        [system, *(f"{mean(each.scores[name]):.3f} ({len(each.scores[name])})" for name in names)]
        for system, each in results.items()
    ]
    return table(["recall@10 (questions)", *names], rows)


def plot(results: dict[str, Figures], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    for index, (name, each) in enumerate(results.items()):
        point = (each.query_seconds, on_sample(each) or each.recall)
        axes.scatter(*point, color="#0b6bcb" if name.startswith("Everthread") else "#777777")
        offset = (0, -14 if index % 2 else 7)
        axes.annotate(name, point, offset, textcoords="offset points", ha="center", fontsize=8)
    axes.set(xscale="log", xlabel="CPU seconds a query", ylabel="recall@10, every third question")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.15)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)
