"""Writes the small home that is kept for each released format. Run it once, at the release:

PYTHONPATH=tests/support python tests/stored/write_home.py /srv/example
"""

import json
import shutil
import sqlite3
import sys
import zipfile
from contextlib import closing
from pathlib import Path

from helpers import EXAMPLE, mine
from scripted import Say, ScriptedModel, finds

from everthread.agent import Agent, Attachment, Incoming, Terms
from everthread.config.editing import update_settings
from everthread.config.paths import Home
from everthread.record.schema import REVISION


def fill(agent, model, folder):
    agent.memory.import_file(shutil.copy(EXAMPLE, folder))
    (folder / "boiler.txt").write_text("The boiler was last serviced in October.")
    agent.memory.import_file(folder / "boiler.txt")
    agent.memory.personalities.save("pirate", "Say arr.")
    model.will(Say(calls=[("personality_load", {"name": "pirate"})]))
    model.default["extract"] = finds(
        ("keep bees", "The owner keeps bees.", {"entities": [{"name": "Bees"}]})
    )
    for text in (
        "I keep bees",
        "The vault phrase is zanzibar77",
        *(f"Day {n}: " + "rain " * 90 for n in range(8)),
    ):
        agent.ask(text)
        agent.work()
    agent.schedules.add("Water the bees", every="1w")
    agent.schedules.watch("Tell me what he says", sender="Okafor")
    agent.ask(Incoming("Keep this", attachments=[Attachment("hives.csv", b"hive,kg\nOak,12\n")]))
    agent.members.add("Anna")
    agent.members.agent("Anna").memory.remember("I play the oboe")
    model.will(Say(calls=[("memory_forget", {"ids": [1]})]))
    agent.ask(Incoming("Forget the first thing", terms=Terms(attended=True)), "asking")
    agent.threads.fork("main", "plan-b")
    old = agent.memory.remember("I work at Acme")
    agent.memory.remember("I work at Globex", replaces=old.id)
    agent.forget(agent.preview_forgetting(matching="zanzibar77"))
    mine(agent)


def write(folder):
    model, home = ScriptedModel(), Home(folder / "home")
    small = {"observe_every_tokens": 200, "compress_after_tokens": 700, "recent_tokens": 200}
    settings = {"model.name": "scripted", "model.base_url": model.url}
    update_settings(home, settings | {f"memory.{key}": value for key, value in small.items()})
    with Agent(home, background=False) as agent:
        fill(agent, model, folder)
    update_settings(home, {"model": None})
    with closing(sqlite3.connect(home.record)) as db:
        names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        rows = {name: db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for (name,) in names}
    with zipfile.ZipFile(
        Path(__file__).with_name(f"{REVISION}.zip"), "w", zipfile.ZIP_DEFLATED
    ) as kept:
        kept.writestr("rows.json", json.dumps(rows))
        for path in sorted(home.root.rglob("*")):
            if path.suffix != ".lock" and not {home.chroma.name, "web-token"} & set(path.parts):
                kept.write(path, path.relative_to(home.root))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
