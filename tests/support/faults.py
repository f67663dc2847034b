"""Kills an agent at random, again and again, and checks what is left.

    PYTHONPATH=tests/support python -m faults 200 [SEED]

A victim says on its standard output what it has been promised, a line each, and is killed at a
seeded moment. It is one process that forks for each kill, so that imports are paid for once.
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter, defaultdict
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path

import feature_faults
from helpers import ROOT, files_holding, write_history
from scripted import ScriptedModel

from everthread.agent import Agent, Finished, Incoming, Started
from everthread.agent.doctor import examine
from everthread.config.editing import update_settings
from everthread.config.loading import load_settings
from everthread.config.paths import Home
from everthread.models import onnx_model
from everthread.models.encoders import Embedder
from everthread.record import leases
from everthread.record.database import Record
from everthread.record.schema import items

# How long after its start each activity may be killed, in seconds of the victim's own CPU time.
ACTIVITIES = {"turns": 1.5, "compression": 2.0, "import": 0.8, "erasure": 0.5, "migration": 0.3}
ACTIVITIES |= {name: seconds for name, (_, seconds) in feature_faults.STEPS.items()}
IMPORTED = 40
PRELOADED = (
    *("alembic.command", "chromadb", "everthread.graphs.turn", "everthread.models.remote"),
    *("everthread.models.apis.chat_completions", "everthread.agent.runner.tool_host", "icalendar"),
)
OLD_HOME = ROOT / "tests/stored/0002.zip"


def promise(*what):
    os.write(1, f"{json.dumps(what)}\n".encode())


def talk(agent, thread, text):
    for event in agent.stream(Incoming(text, key=text), thread):
        if isinstance(event, Started | Finished):
            promise("stored" if isinstance(event, Started) else "answered", text)


def victim(folder, activity, number, seconds):
    def arm():
        signal.signal(signal.SIGPROF, signal.SIG_DFL)  # It ends the process, as a kill does.
        signal.setitimer(signal.ITIMER_PROF, seconds)

    leases.LEASE_SECONDS = 1.0
    if activity == "migration":
        arm()
        Agent.open(folder / f"old-{number}", background=False).close()
        return
    if activity in feature_faults.STEPS:
        feature_faults.act(folder / "house", activity, number, arm, promise)
        return
    with Agent.open(folder / "home") as agent:
        if activity == "erasure":
            talk(agent, "secrets", f"The phrase is zanzibar{number}x")
            plan = agent.preview_forgetting(matching=f"zanzibar{number}x")
            promise("erasing", f"The phrase is zanzibar{number}x")
            arm()
            agent.forget(plan)
            promise("erased", f"zanzibar{number}x")
        elif activity == "import":
            agent.memory.recall("warm up")
            arm()
            agent.memory.import_file(folder / f"chat{number}.jsonl")
        else:
            talk(agent, activity, f"Message {number}")
            arm()
            for turn in range(200):
                padding = " and so on" * (120 if activity == "compression" else 0)
                talk(agent, activity, f"Message {number}.{turn}{padding}")


def serve_victims(folder):
    for name in PRELOADED:
        import_module(name)
    # With one thread each, the embedder and its tokenizer can be forked.
    os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    Embedder.of(load_settings(Home(folder / "home")).recall).embed(["warm up"])
    # Or a child could inherit this lock held, by a thread that it does not have.
    lock = onnx_model._unloader._lock
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )

    for line in sys.stdin:
        if not (child := os.fork()):
            victim(folder, *json.loads(line))
            os._exit(0)
        promise("ended", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def messages_in(home):
    with closing(Record(Home(home).record)) as record, record.read() as db:
        found = db.execute(items.select().where(items.c.kind == "message")).all()
    return Counter(row.text for row in found), Counter(
        r.parent_id for r in found if r.role == "assistant"
    )


def check(folder, promised):
    said, replies = messages_in(folder / "home")
    kept = {text for text in promised["stored"] if text not in promised["erasing"]}
    assert {text: said[text] for text in kept if said[text] != 1} == {}
    assert max(replies.values(), default=1) == 1
    assert replies.total() >= len(promised["answered"])
    for secret in promised["erased"]:
        assert files_holding(folder / "home", secret) == []


def recover(folder, house, promised, imports):
    time.sleep(1)
    house.recover(promised)
    with Agent.open(folder / "home", background=False) as agent:
        for path in imports:
            agent.memory.import_file(path)
            assert agent.threads.ensure(path.stem).messages == IMPORTED
        agent.memory.jobs.retry_now()
        agent.work()
        assert agent.runs.all(active=True) == []
    for home in (folder / "home", house.home):
        checks = examine(Home(home), with_models=False)
        assert [each for each in checks if each.status == "fault"] == []
    check(folder, promised)


def run(folder, model, kills, seed):
    """Returns how many times each activity was cut off."""
    small = {"observe_every_tokens": 400, "compress_after_tokens": 1_500, "recent_tokens": 400}
    settings = {"model.name": "scripted", "model.base_url": model.url, "recall.effort": "fast"}
    settings |= {f"memory.{key}": value for key, value in small.items()}
    settings["memory.background_tokens_per_day"] = 10**9
    model.default["chat"] = feature_faults.answer
    update_settings(Home(folder / "home"), settings)
    Agent.open(folder / "home", background=False).close()
    chance, killed, imports = random.Random(seed), Counter(), []
    promised = defaultdict(set)
    command = [
        sys.executable,
        "-P",
        "-c",
        f"import faults; faults.serve_victims(faults.Path({str(folder)!r}))",
    ]
    path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with (
        subprocess.Popen(command, env={**os.environ, "PYTHONPATH": path}, **pipes) as victims,
        feature_faults.House(folder, settings) as house,
    ):
        for number in range(kills * 10):
            activity = min(ACTIVITIES, key=lambda name: killed[name] + chance.random() * 2)
            if activity == "import":
                texts = (f"Chat {number}, line {line}, with Anna" for line in range(IMPORTED))
                imports.append(write_history(folder / f"chat{number}.jsonl", *texts))
            elif activity == "migration":
                with zipfile.ZipFile(OLD_HOME) as archive:
                    archive.extractall(old := folder / f"old-{number}")
            house.prepare(activity, number)
            seconds = chance.uniform(0.001, ACTIVITIES[activity])
            print(json.dumps([activity, number, seconds]), file=victims.stdin)
            while (line := json.loads(victims.stdout.readline()))[0] != "ended":
                promised[line[0]].add(line[1])
            assert line[1] in (0, -signal.SIGPROF), f"{activity} {number} failed by itself"
            killed[activity] += bool(line[1])
            (house.check if activity in feature_faults.STEPS else partial(check, folder))(promised)
            if activity == "migration":
                assert "I keep bees" in messages_in(old)[0]
            if killed.total() >= kills or number % 25 == 24:
                recover(folder, house, promised, imports)
                imports.clear()
                print(f"Sound after {killed.total()} kills.", file=sys.stderr)
            if killed.total() >= kills:
                break
        victims.stdin.close()
    return killed, {kind: len(each) for kind, each in promised.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        count, seed = map(int, [*sys.argv[1:], 1][:2])
        killed, promised = run(Path(scratch), ScriptedModel(keep_requests=False), count, seed)
    print(f"Killed during {dict(killed)}. Every promise was kept: {promised}.")
