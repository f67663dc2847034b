"""What does a day of talk cost? `python -m benchmarks.turns.cost FOLDER [--rows ...] [--set ...]`

An agent lives through days of 50 turns in 10 bursts on a simulated clock, and a loopback server
bills each request by its provider's cache rules.
"""

import argparse
import random
import shutil
import tempfile
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from statistics import mean
from typing import Any
from unittest.mock import patch

import time_machine
from providers import Anthropic, ChatServer, OpenAI, StrictServer
from providers.caching import tokens_in
from scripted import purpose_of

from everthread.agent import Agent
from everthread.config.editing import update_settings
from everthread.config.paths import Home

from .provider import observe, reflect
from .runs import texts_in

TURNS_A_DAY, BURSTS = 50, 10
RECALL_BUDGET = 3_350
"""Only whole hits are taken, so a turn then recalls 3,000 tokens or a little more."""
_FIRST_MORNING = datetime(2027, 1, 4, 7, tzinfo=UTC)
_WAKING_MINUTES, _LEAST_PAUSE_MINUTES = 16 * 60, 20
_MESSAGES_IN_A_REPLY = 6
_CONTEXT_TOKENS = 200_000

Changes = dict[str, Any]


@dataclass(frozen=True)
class Row:
    server: type[StrictServer]
    sizes: Changes = field(default_factory=dict)
    """Settings that shape the history too. Rows with the same ones share their earlier days."""
    caching: Changes = field(default_factory=dict)


ROWS = {
    "baseline": Row(Anthropic, {"preset": "large"}, {"model.cache_markers": False}),
    "anthropic": Row(Anthropic),
    "anthropic-short": Row(Anthropic, caching={"model.cache_lifetime": "short"}),
    "anthropic-large": Row(Anthropic, {"preset": "large"}),
    "anthropic-frugal": Row(Anthropic, {"preset": "frugal"}),
    "openai": Row(OpenAI),
    "openai-short": Row(OpenAI, caching={"model.cache_lifetime": "short"}),
}


@dataclass
class Day:
    """Tokens and dollars of the chat's input, and dollars of background input and output."""

    tokens: int = 0
    read: int = 0
    recalled: int = 0
    dollars: float = 0
    background_dollars: float = 0


def turn_times(day: int) -> Iterator[datetime]:
    """Bursts of uneven length at uneven times, whose turns are one to eight minutes apart."""
    chance = random.Random(day)
    gaps = [chance.uniform(1, 8) for _ in range(TURNS_A_DAY - 1)]
    pauses = chance.sample(range(len(gaps)), BURSTS - 1)
    for at in pauses:
        gaps[at] = _LEAST_PAUSE_MINUTES
    spare = _WAKING_MINUTES - sum(gaps)
    cuts = [0, *sorted(chance.uniform(0, spare) for _ in pauses[1:]), spare]
    for at, (start, end) in zip(pauses, pairwise(cuts), strict=True):
        gaps[at] += end - start
    now = _FIRST_MORNING + timedelta(days=day)
    for gap in [0, *gaps]:
        now += timedelta(minutes=gap)
        yield now


class Owner:
    """Talks to an agent day after day. A reply has an assistant's usual length."""

    def __init__(self, texts: list[str], embedder_url: str) -> None:
        self._texts, self._embedder_url = texts, embedder_url

    def live(
        self, home: Path, kind: type[StrictServer], days: range, changes: Changes
    ) -> list[Day]:
        with kind() as server, time_machine.travel(next(turn_times(days.start))) as clock:
            server.thought, server.context_limit = "", _CONTEXT_TOKENS
            server.default |= {"observe": observe, "reflect": reflect}
            update_settings(Home(home), _settings_for(server, self._embedder_url) | changes)
            lived = []
            with Agent.open(home, background=False) as agent:
                for day in days:
                    chance = random.Random(f"talk {day}")
                    for now in turn_times(day):
                        message, *reply = chance.sample(self._texts, 1 + _MESSAGES_IN_A_REPLY)
                        clock.move_to(now)
                        agent.work()  # What fell due in the pause.
                        server.will(" ".join(reply))
                        agent.ask(message)
                        agent.work()
                    lived.append(_take_bill(server))
        return lived


def _settings_for(server: StrictServer, embedder_url: str) -> Changes:
    return {
        "timezone": "UTC",
        "model.api": server.api,
        "model.name": server.model,
        "model.base_url": server.url,
        "model.context_tokens": _CONTEXT_TOKENS,
        "recall.enabled": True,
        "recall.budget_tokens": RECALL_BUDGET,
        # One arm and meaningless vectors fill the same budget, and the run ends sooner.
        "recall.embedder": "text-embedding-3-small",
        "recall.embedder_url": embedder_url,
        "recall.effort": "fast",
        "recall.arms": ["keyword"],
        "memory.pin_tokens": 0,  # With meaningless vectors, the classifier pins at random.
    }


def _take_bill(server: StrictServer) -> Day:
    if server.refusals:
        raise SystemExit(f"The server refused a request: {server.refusals[0]}")
    day = Day()
    while server.requests:
        asked = server.requests.popleft()
        if purpose_of(asked) != "chat":
            day.background_dollars += asked.usage.dollars
            continue
        day.tokens += asked.usage.input
        day.read += asked.usage.read
        day.recalled += tokens_in(asked.text.partition("Memories:")[2])
        day.dollars += asked.usage.input_dollars
    return day


def _keep_all(*given: Any) -> list[int]:
    *_, scores, _logits = given
    return list(scores)


def measure(
    owner: Owner, rows: dict[str, Row], earlier: int, days: int, folder: Path
) -> Iterator[tuple[str, list[Day]]]:
    pasts: dict[str, Path] = {}
    for name, row in rows.items():
        if (sizes := repr(row.sizes)) not in pasts:
            pasts[sizes] = folder / f"before-{name}"
            # What is recalled is not kept in the thread, so the earlier days can do without it.
            changes = {**row.sizes, "recall.enabled": False}
            owner.live(pasts[sizes], ChatServer, range(earlier), changes)
        home = shutil.copytree(pasts[sizes], folder / name)
        # With no cut for relevance, every turn fills its budget for recall.
        with patch("everthread.memory.search.ranking.keep_relevant", _keep_all):
            measured = range(earlier, earlier + days)
            lived = owner.live(home, row.server, measured, row.sizes | row.caching)
        yield name, lived


def report(results: Iterator[tuple[str, list[Day]]]) -> None:
    print(
        "| row | tokens a prompt | of them recalled | read from the cache | chat input a day "
        "| cheapest and dearest day | against the baseline | background a day |"
    )
    print("|---" * 8 + "|")
    baseline = None
    for name, days in results:
        tokens, dollars = sum(day.tokens for day in days), [day.dollars for day in days]
        turns = len(days) * TURNS_A_DAY
        if name == "baseline":
            baseline = mean(dollars)
        cells = [
            name,
            f"{tokens / turns:,.0f}",
            f"{sum(day.recalled for day in days) / turns:,.0f}",
            f"{sum(day.read for day in days) / tokens:.0%}",
            f"${mean(dollars):.2f}",
            f"${min(dollars):.2f}, ${max(dollars):.2f}",
            f"{mean(dollars) / baseline:.2f}×" if baseline else "",
            f"${mean(day.background_dollars for day in days):.2f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name, value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="histories as JSON Lines, for the talk")
    parser.add_argument(
        "--rows", nargs="+", choices=ROWS, default=["baseline", "anthropic", "openai"]
    )
    parser.add_argument(
        "--set",
        nargs="+",
        type=_setting,
        default=[],
        metavar="NAME=VALUE",
        help="settings for every row but the baseline",
    )
    parser.add_argument("--earlier", type=int, default=20, help="days before the measured ones")
    parser.add_argument("--days", type=int, default=8, help="enough for a cycle of the reflector")
    options = parser.parse_args()
    rows = {}
    for name in [name for name in ROWS if name in options.rows]:
        row, more = ROWS[name], {} if name == "baseline" else dict(options.set)
        rows[name] = Row(row.server, row.sizes | more, row.caching)
    with tempfile.TemporaryDirectory() as folder, OpenAI() as embeddings:
        owner = Owner(texts_in(options.folder), embeddings.url)
        report(measure(owner, rows, options.earlier, options.days, Path(folder)))


if __name__ == "__main__":
    main()
