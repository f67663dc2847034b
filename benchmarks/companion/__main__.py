"""`python -m benchmarks.companion [still] [day] [tuning] [held_out] [chats] [voices]`

It needs Xvfb, Openbox, Tesseract and eSpeak NG. The pages and questions in the .txt files are
model-written. The month's text is drawn from the owner's chats, so that it competes with them.
"""

import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean

import psutil

from everthread.agent import Agent
from everthread.config.editing import update_settings
from everthread.config.paths import Home
from everthread.features.companion.desktop.screen import ScreenReader, SeenLines
from everthread.features.companion.desktop.switches import DesktopSettings, Switches
from everthread.features.companion.protocol import CAPTURE_CHARS, Capture

from ..recall.data import HITS, History
from ..recall.examples import owner_half

sys.path.append(str(Path(__file__).parents[2] / "tests/support"))
from desktops import process, spoken, utterances, window, x_server
from helpers import COMMAND, eventually
from serving import serving

STILL_SECONDS = 45
SCREENS, WINDOWS, NEW_LINES, OLD_LINES, WORKING_DAYS = 960, 120, 8, 16, 22
VOICES = ("en-us", "en-gb", "en-us+f3", "en-gb-scotland+m3", "en-029+f2")
SENTENCES = ("I am allergic to peanuts.", "We moved to Leeds last spring, and I teach there now.")


def opened(folder: Path) -> Agent:
    update_settings(Home(folder), {"timezone": "UTC", "events.capture_days": 3_650})
    return Agent.open(folder, background=False)


def still(folder: Path) -> None:
    """The real command, connected, with a full-HD window in front that it has read."""
    desk = Switches(Home(folder / "desk"))
    with opened(folder / "still") as agent, serving(agent) as served:
        with desk.changing() as settings:
            settings.url, settings.token = served.url, agent.companions.links.add("desk")
            settings.abilities = ["screen"]
        with process(*COMMAND, "--home", desk.folder.parent, "companion") as running:
            eventually(agent.companions.links.all()[0].status)
            with window("Editor", "Notes", "A page that does not change.", "1900x1040+0+0"):
                eventually(agent.companions.captured, 120)
                server = next(x for x in psutil.Process().children() if x.name() == "Xvfb")
                both = [psutil.Process(running.pid), server]
                before = [sum(each.cpu_times()[:4]) for each in both]
                time.sleep(STILL_SECONDS)
                own, xs = (sum(x.cpu_times()[:4]) - b for x, b in zip(both, before, strict=True))
    print(f"A still screen: {own / STILL_SECONDS:.2%} of a core, X {xs / STILL_SECONDS:.2%}")


def lines_like(history: History, seed: int) -> Iterator[str]:
    """Lines of ten words: halves of the owner's sentences, put together anew."""
    words, chance = " ".join(x["text"] for x in history.messages).split(), random.Random(seed)
    while True:
        starts = chance.sample(range(len(words) - 5), 2)
        yield " ".join(word for start in starts for word in words[start : start + 5])


def day(folder: Path) -> None:
    """Eight hours, in which a third of the window's lines change every 30 seconds."""
    history, folder = owner_half(held_out=True)[0], folder / "day"
    lines, seen, shown = lines_like(history, 0), SeenLines(), list[str]()
    morning = history.now.replace(hour=9, minute=0)
    opened(folder).close()
    before = sum(path.stat().st_size for path in folder.glob("record.db*"))
    with opened(folder) as agent:
        for number in range(SCREENS):
            shown = [*shown[-OLD_LINES:], *(next(lines) for _ in range(NEW_LINES))]
            title, at = f"Page {number * WINDOWS // SCREENS}", timedelta(seconds=30 * number)
            if capture := seen.capture("Browser", title, "\n".join(shown), morning + at):
                agent.companions.receive(capture)
    after = sum(path.stat().st_size for path in folder.glob("record.db*"))
    print(f"A working day of {SCREENS} screens: {(after - before) / 1e6:.2f} MB")


def add_month(agent: Agent, history: History) -> None:
    lines = lines_like(history, 1)
    for days, number in product(range(1, WORKING_DAYS + 1), range(WINDOWS)):
        text = "\n".join(next(lines) for _ in range(NEW_LINES * SCREENS // WINDOWS))
        at = history.now.replace(hour=9) - timedelta(days=days, minutes=-4 * number)
        title = " ".join(next(lines).split()[:4])[:80]
        agent.companions.receive(
            Capture(time=at, app="Browser", title=title, text=text[:CAPTURE_CHARS])
        )


def read_pages(name: str, now: datetime) -> Iterator[tuple[Capture, str]]:
    """Each page as OCR reads it from a real window, on one of the last days, with its question."""
    from everthread.features.companion.desktop.display import DesktopScreen

    screen = DesktopScreen()
    for number, line in enumerate(
        Path(__file__).with_name(f"{name}.txt").read_text("utf-8").splitlines()
    ):
        app, title, text, question = line.split(" | ")
        with window(app, title, text, "700x200+40+200"):
            reader = ScreenReader(screen)
            capture = eventually(lambda reader=reader: reader.look(DesktopSettings()))
        at = now.replace(hour=10, minute=0) - timedelta(days=1 + number % 6, minutes=-number)
        yield capture.model_copy(update={"time": at}), question.format(day=f"{at:%A}")
    screen.close()


def recall(agent: Agent, history: History) -> float:
    return mean(
        x.score([hit.external_id for hit in agent.memory.recall(x.text, HITS, history.now)])
        for x in history.answerable
    )


def with_month(agent: Agent, history: History) -> None:
    add_month(agent, history)
    agent.companions.captures.prepare()  # As `serve` does every few minutes.


def screen_questions(folder: Path, name: str) -> None:
    """Whether the page is in the turn's own recall, or else in `desktop_recall`'s result."""
    history = owner_half(held_out=True)[0]
    with opened(folder / name) as agent:
        pages = list(read_pages(name, history.now))
        for capture, _ in pages:
            agent.companions.receive(capture)
        with_month(agent, history)
        recalled = searched = 0
        began = time.process_time()
        for capture, question in pages:
            hits = agent.memory.recall(question, now=history.now)
            rows = agent.companions.search(question, history.now)
            in_hits, in_rows = (
                any(f'"{capture.title}":' in each.text for each in found) for found in (hits, rows)
            )
            recalled, searched = recalled + in_hits, searched + in_rows
            if name == "tuning" and not (in_hits and in_rows):
                print(f"  Recalled: {in_hits}, searched: {in_rows}. {question}")
        each = (time.process_time() - began) / len(pages) / 2
    print(
        f"Of {len(pages)} {name} questions, recall finds {recalled} and desktop_recall {searched}, "
        f"in {each:.1f} s of CPU each"
    )


def chats(folder: Path) -> None:
    for history in owner_half(held_out=True):
        with opened(folder / history.path.stem) as agent:
            agent.memory.import_file(history.path)
            before = recall(agent, history)
            with_month(agent, history)
            captured = set(agent.companions.captured())
            after = recall(agent, history)
            shown = sum(
                any(hit.id in captured for hit in agent.memory.recall(x.text, now=history.now))
                for x in history.answerable
                if agent.companions.captures.are_asked_for(x.text)
            )
        print(
            f"Recall@{HITS}, {history.path.stem}: {before:.3f}, then {after:.3f}. "
            f"{shown} of {len(history.answerable)} questions were shown a capture"
        )


def voices(_: Path) -> None:
    """How often a voice in the headset counts as the owner's, by how much quieter it is."""
    sounds = [spoken(text, voice) for text, voice in product(SENTENCES, VOICES)]
    for decibels, in_call in (*((x, False) for x in (0, -6, -9, -12, -18)), (0, True)):
        heard = (utterances(x, decibels, meeting_speaks=in_call) for x in sounds)
        taken = sum(any(each.is_near_and_alone for each in one) for one in heard)
        print(f"{decibels} dB{', from the call' if in_call else ''}: {taken} of {len(sounds)}")


if __name__ == "__main__":
    os.environ.setdefault("OMP_THREAD_LIMIT", "1")
    parts = {"still": still, "day": day, "chats": chats, "voices": voices}
    parts |= {name: partial(screen_questions, name=name) for name in ("tuning", "held_out")}
    with tempfile.TemporaryDirectory() as scratch, x_server() as names:
        os.environ.update(names)
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
