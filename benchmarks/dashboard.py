"""The dashboard's speed, each figure beside its baseline. `python -m benchmarks.dashboard`"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil
from playwright.sync_api import Browser, Page

from everthread.agent import Agent, Text
from everthread.config.editing import update_settings
from everthread.config.paths import Home

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from helpers import COMMAND, free_port, write_history
from scripted import Say, ScriptedModel
from serving import chromium

MODEL_SECONDS = 1.0
SETTLING_SECONDS, IDLE_SECONDS = 10, 30
MEASURES = ("start", "opening", "first-token", "tabs", "idle")
TABS = 10
THREADS = {"short": 20, "long": 10_000}

BARE = """
import sys, gradio
chat = gradio.ChatInterface(lambda message, history: message, analytics_enabled=False)
theme = gradio.themes.Base(font=["serif"], font_mono=["serif"])
chat.launch(server_port=int(sys.argv[1]), theme=theme)
"""
# Times are taken in the page, from the act to the frame that shows its result.
TIMED = """async ([act, target, words]) => {
    const began = performance.now();
    document.querySelector(act).click();
    while (![...document.querySelectorAll(target)].some((each) => each.textContent.includes(words)))
        await new Promise((resume) => new MutationObserver((_, observer) => {
            observer.disconnect();
            resume();
        }).observe(document.body, { childList: true, subtree: true }));
    await new Promise((resume) => requestAnimationFrame(() => setTimeout(resume)));
    return (performance.now() - began) / 1000;
}"""

Measure = Callable[[], float]


def compare(title: str, ours: Measure, baseline: Measure, rounds: int, target: float) -> None:
    for warming in (ours, baseline):
        warming()
    pairs = [(ours(), baseline()) for _ in range(rounds)]
    one, other = (median(column) for column in zip(*pairs, strict=True))
    print(f"{title}: {one:.3f} s against {other:.3f} s: {one / other:.2f}x (target {target}x)")


@contextmanager
def started(command: list[str]) -> Iterator[tuple[str, psutil.Process]]:
    """A server's address, as it prints it."""
    environment = {**os.environ, "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, env=environment
    ) as process:
        try:
            links = (re.search(r"http://\S+", line) for line in process.stdout or ())
            yield next(link[0] for link in links if link), psutil.Process(process.pid)
        finally:
            process.terminate()


def serve(home: Path) -> list[str]:
    return [*COMMAND, "--home", str(home), "serve", "--port", "0"]


def start(browser: Browser, home: Path, rounds: int) -> None:
    def until_usable(command: list[str], ready: str) -> float:
        with browser.new_page() as page:
            began = time.perf_counter()
            with started(command) as (link, _):
                page.goto(link, wait_until="commit")
                page.wait_for_selector(ready, timeout=120_000)
                return time.perf_counter() - began

    compare(
        "from the command to a usable page, against a bare Gradio chat",
        lambda: until_usable(serve(home), ".et-chat[data-shows] textarea"),
        lambda: until_usable([sys.executable, "-c", BARE, str(free_port())], "textarea"),
        rounds,
        2,
    )


def opening(page: Page, rounds: int) -> None:
    def open_(name: str) -> float:
        last = f"{name} {THREADS[name] - 1}."
        return page.evaluate(TIMED, [f"[data-thread={name}]", ".et-message", last])

    title = "opening a thread of 10,000 messages, against one of 20"
    compare(title, lambda: open_("long"), lambda: open_("short"), rounds, 1.5)


def first_token(page: Page, agent: Agent, model: ScriptedModel, rounds: int) -> None:
    def prepare() -> tuple[str, str]:
        time.sleep(1)  # The last turn's indexing ends.
        number = len(model.asked())
        model.will(lambda _: time.sleep(MODEL_SECONDS) or f"R{number}. A reply of a few words.")
        return f"What did I say about plan {number}?", f"R{number}."

    def in_browser() -> float:
        question, mark = prepare()
        page.fill(".et-composer textarea", question)
        seconds = page.evaluate(TIMED, ["[name=send]", ".et-prose", mark])
        page.wait_for_selector("[name=stop]", state="hidden")
        return seconds

    def in_python() -> float:
        question, _ = prepare()
        began = time.perf_counter()
        times = [time.perf_counter() for e in agent.stream(question) if isinstance(e, Text)]
        return times[0] - began

    page.click("[data-thread=short]")
    compare("the first token on screen, against Python's", in_browser, in_python, rounds, 1.1)


def tabs(browser: Browser, link: str, model: ScriptedModel, rounds: int) -> None:
    """All the tabs show the same thread, and all count as visible, which is the worst case."""

    def send_and_stop(page: Page) -> tuple[float, float]:
        time.sleep(2)  # The last turn's indexing ends, and the other tabs catch up.
        mark = f"R{len(model.asked())}"
        model.will(Say(mark, hold=threading.Event()))
        page.fill(".et-composer textarea", "Go on.")
        sent = page.evaluate(TIMED, ["[name=send]", ".et-prose", mark])
        return sent, page.evaluate(TIMED, ["[name=stop]", ".et-message", f"{mark}…"])

    def with_tabs(count: int) -> list[tuple[float, float]]:
        with browser.new_context() as context:
            for page in [context.new_page() for _ in range(count)]:
                page.goto(f"{link}&thread=short")
                page.wait_for_selector(".et-chat[data-shows]", timeout=120_000)
            return [send_and_stop(context.pages[-1]) for _ in range(rounds + 1)][1:]

    runs = {1: [], TABS: []}
    for count in (1, TABS, TABS, 1):
        runs[count] += with_tabs(count)
    for column, title in enumerate(("sending, to the first word", "Stop, to the stored reply")):
        one, many = (median(each[column] for each in found) for found in runs.values())
        print(f"{title}, {TABS} tabs: {many:.3f} s against {one:.3f} s: {many / one:.2f}x")


def idle(process: psutil.Process, title: str) -> None:
    time.sleep(SETTLING_SECONDS)
    process.cpu_percent()
    time.sleep(IDLE_SECONDS)
    print(f"idle, {title}: {process.cpu_percent():.1f}% of a core")


def furnished(folder: Path, model: ScriptedModel) -> Agent:
    settings = {"model.name": "scripted", "model.base_url": model.url, "memory.facts": False}
    # Keyword recall alone makes the baseline quick, and so the dashboard's share large.
    update_settings(Home(folder), settings | {"recall.arms": ["keyword"], "recall.effort": "fast"})
    agent = Agent.open(folder, background=False)
    for name, count in THREADS.items():
        speakers = ("user", "assistant")
        talk = ({"text": f"{name} {n}.", "speaker": speakers[n % 2]} for n in range(count))
        agent.memory.import_file(write_history(folder / f"{name}.jsonl", *talk))
    agent.work()
    return agent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=MEASURES)
    options, model = parser.parse_args(), ScriptedModel()
    rounds, wanted = options.rounds, [options.only] if options.only else MEASURES
    with (
        tempfile.TemporaryDirectory() as folder,
        furnished(Path(folder), model) as agent,
        chromium() as browser,
    ):
        if "start" in wanted:
            start(browser, Path(folder), rounds)
        with started(serve(Path(folder))) as (link, process):
            if "tabs" in wanted:
                tabs(browser, link, model, rounds)
            with browser.new_page() as page:
                page.goto(link)
                page.wait_for_selector("[data-thread=long]")
                if "opening" in wanted:
                    opening(page, 5 * rounds)
                if "first-token" in wanted:
                    first_token(page, agent, model, 3 * rounds)
                if "idle" in wanted:
                    idle(process, "with the chat open")
            if "idle" in wanted:
                idle(process, "with no page open")


if __name__ == "__main__":
    main()
