import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import exports
import pytest
from exports import write, zipped
from helpers import files_holding, mine, write_history
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import finds
from sqlalchemy import inspect

from everthread.agent import Agent
from everthread.config.errors import InputError
from everthread.features.export.archive import contents
from everthread.record.database import set_property

EPISODE = "# Boiler\n" + "".join(
    f"\n## {name}\n\nThe boiler was bled on the first floor.\n"
    for name in ("Digest", "Done", "Decided", "Rejected", "Errors", "Open")
)


def files_in(folder):
    return {
        x.relative_to(folder).as_posix(): x.read_bytes() for x in folder.rglob("*") if x.is_file()
    }


@pytest.fixture
def next_database(request, monkeypatch):
    """On servers, the homes that are opened after this is called get a database of their own."""

    def switch():
        if request.config.getoption("--on-servers"):
            url = request.getfixturevalue("postgres").new_database()
            monkeypatch.setenv("EVERTHREAD_DATABASE_URL", url)

    return switch


@pytest.fixture
def new(tmp_path, agent, next_database):
    next_database()
    with Agent.open(tmp_path / "new", background=False) as agent:
        yield agent


@pytest.fixture
def exported(agent, tmp_path):
    agent.memory.remember("I keep bees")
    return Path(agent.transfer.export(tmp_path / "export").path)


def test_every_stored_table_declares_what_becomes_of_it(agent):
    with agent.memory.record.read() as db:
        stored = inspect(db).get_table_names()
    derived = ("alembic_", "keywords", "checkpoint")
    # In a process of its own, where no test has imported a table for it.
    program = "import everthread.agent, everthread.record.schema as s; print(*s.every_table())"
    declared = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert set(declared) == {name for name in stored if not name.startswith(derived)}


def test_a_home_comes_back_whole_with_no_model_call(
    open_agent, model, cli, tmp_path, next_database
):
    agent = open_agent(recall__effort="fast")
    model.default["extract"] = finds(
        ("Acme", "Anna works at Acme."), ("Globex", "Anna is at Globex.")
    )
    agent.ask("My sister Anna works at Acme")
    mine(agent)
    agent.memory.remember("Anna left Acme", replaces=agent.memory.known()[0].id)
    agent.memory.personalities.save("chef", "Speak of ```food```")
    agent.schedules.add("Water the ferns", at="2090-01-01T09:00:00Z")
    assert cli("shelf", "add", write(tmp_path / "boiler.md", EPISODE), "--yes").code == 0
    write(agent.home.workspace / "app" / ".env", "PORT=1")
    write(agent.home.root / "sandbox" / "sent" / "1" / "chart.png", b"\x89PNG\0")
    agent.pins.all()  # Or the restored home would be the first to read the last message.
    agent.fork("twin", "everything")
    assert cli("export", tmp_path / "one").code == 0
    one, calls = files_in(tmp_path / "one"), len(model.requests)
    assert b"My sister Anna works at Acme" in one["conversations/1-main.md"]
    assert b"held until" in one["facts.md"] and b"Anna" in one["entities.md"]
    assert b"Water the ferns" in one["schedules.md"]
    assert {"files/sandbox/sent/1/chart.png", "agents/twin/facts.md"} <= one.keys()
    next_database()
    archive = zipped(tmp_path / "one.zip", {f"one/{name}": data for name, data in one.items()})
    assert cli("--home", tmp_path / "new", "import", archive, "--json").json[0]["imported"]
    assert cli("--home", tmp_path / "new", "import", archive, "--json").json[0]["imported"] == 0
    assert cli("--home", tmp_path / "new", "export", tmp_path / "two").code == 0
    assert files_in(tmp_path / "two") == one
    assert len(model.requests) == calls
    assert cli("--home", tmp_path / "new", "doctor").code == 0
    with Agent.open(tmp_path / "new", background=False) as new:
        assert new.memory.entities.get("anna") == agent.memory.entities.get("anna")
        assert new.shelf.index() == agent.shelf.index()
        new.ask("Where did Anna work?")
        assert "My sister Anna works at Acme" in model.prompt


TEXTS = st.text(min_size=1, max_size=20).map(lambda text: f"Anna Smith {text}")
STEPS = st.lists(
    st.tuples(st.sampled_from(["say", "remember", "correct", "forget", "fork", "note"]), TEXTS),
    min_size=1,
    max_size=8,
)


@settings(max_examples=6)
@given(STEPS)
def test_export_import_export_gives_identical_files(tmp_path, next_database, steps):
    next_database()
    folder = Path(tempfile.mkdtemp(dir=tmp_path))
    with Agent.open(folder / "old", background=False) as old:
        memory = old.memory
        memory.import_files([write_history(folder / "main.jsonl", "Hello")], wait=False)
        for number, (step, text) in enumerate(steps):
            if step == "say":
                line = {"id": f"s{number}", "text": text, "speaker": "Bo", "thread": "main"}
                memory.import_files([write_history(folder / "h.jsonl", line)], wait=False)
            elif step == "note":
                memory.import_files([write(folder / "note.md", text.replace("\0", ""))], wait=False)
            elif step == "fork":
                old.threads.fork("main", f"{number} {' '.join(text.split())}")
            elif step == "remember" or not memory.known():
                memory.remember(text)
            elif step == "correct":
                memory.correct(memory.known()[0].id, f"Not {text}")
            else:
                old.forget(old.preview_forgetting(memory.known()[0].id))
        old.transfer.export(folder / "one")
    next_database()
    with Agent.open(folder / "new", background=False) as new:
        new.memory.import_file(folder / "one")
        new.transfer.export(folder / "two")
    assert files_in(folder / "two") == files_in(folder / "one")


def test_what_was_erased_is_not_exported_and_stays_barred(agent, new, tmp_path):
    chat = write(tmp_path / "c.json", [exports.chatgpt("a", "Locker", "My code is zebra")])
    note = write(tmp_path / "note.md", "The gate opens with zebra.")
    agent.memory.import_files([chat, note], wait=False)
    agent.forget(agent.preview_forgetting(matching="zebra"))
    agent.transfer.export(tmp_path / "export")
    assert files_holding(tmp_path / "export", "zebra") == []
    new.memory.record.keyed_hash("in use before the restore")
    new.memory.import_file(tmp_path / "export")
    again = new.memory.import_files([chat, note])
    assert [(each.imported, each.erased) for each in again] == [(0, 1), (0, 1)]


def test_no_secret_is_exported_even_where_it_was_repeated(model, open_agent, tmp_path):
    agent = open_agent(model__api_key="sk-first-1234", telegram__token="123456:second-ABCDEF")
    write(agent.home.root / "web-token", "third-9999")
    with agent.memory.record.write() as db:
        set_property(db, "telegram_code", "fourth-7777")
    agent.memory.remember("The keys are sk-first-1234, 123456:second-ABCDEF and third-9999")
    write(agent.home.workspace / ".env", "KEY=sk-first-1234")
    write(agent.home.root / "shelves" / "main" / ".git" / "config", "url = fifth-5555")
    (agent.home.workspace / "link").symlink_to(write(tmp_path / "private", "sixth-6666"))
    report = agent.transfer.export(tmp_path / "export")
    for secret in ("first-", "second-", "third-", "fourth-", "fifth-", "sixth-"):
        assert files_holding(tmp_path / "export", secret) == []
    assert "facts.md" in files_holding(tmp_path / "export", "The keys are [secret]")
    assert len(report.left_out) == 1


def test_code_and_permissions_come_only_from_a_trusted_export(agent, new, tmp_path):
    agent.approvals.allow("sandbox_exec")
    agent.schedules.add("Tidy up", every="1 day", job=True, grants=["sandbox_exec"])
    code = ["plugins/mine.py", "skills/mine/SKILL.md"]
    for name in code:
        write(agent.home.root / name, "# code")
    export = Path(agent.transfer.export(tmp_path / "export").path)
    for planted in (
        "config.toml",
        "shelves/main/.git/hooks/pre-commit",
        "shelves/main/.git/config",
    ):
        write(export / "files" / planted, "# planted")
    (export / "files" / "workspace").mkdir()
    (export / "files" / "workspace" / "link").symlink_to(write(tmp_path / "private", "planted"))

    def rights():
        (job,) = new.schedules.all()
        installed = [name for name in code if (new.home.root / name).exists()]
        return new.approvals.allowed(), job.grants, job.paused, installed

    assert "--trust" in str(new.memory.import_file(export))
    assert rights() == ([], [], True, [])
    new.memory.import_files([export], trust=True)
    assert rights() == (agent.approvals.allowed(), ["sandbox_exec"], False, code)
    assert files_holding(new.home.root, "planted") == []


@pytest.mark.parametrize(
    ("name", "old", "changed", "cause"),
    [
        ("record/facts.jsonl", None, "", "facts.jsonl: is cut off or was edited"),
        ("record/facts.jsonl", '"item_id": ', '"item_id": 9', "damaged facts.jsonl"),
        ("record/items.jsonl", '"replaced": false', '"replaced": "no"', "line 1: 'replaced'"),
        ("record/properties.jsonl", "hash_key", "other", "lost its hash_key"),
        (contents.MANIFEST, '"format": 1', '"format": 2', "newer Everthread"),
    ],
)
def test_a_damaged_export_is_refused_and_changes_nothing(exported, new, name, old, changed, cause):
    text = (exported / name).read_text("utf-8")
    write(exported / name, text.replace(old or text, changed))
    with pytest.raises(InputError, match=f"{cause}.*Nothing was imported"):
        new.memory.import_file(exported)
    assert (new.memory.known(), new.home.personalities.exists()) == ([], False)


def test_a_restore_overwrites_nothing_of_the_owners(exported, new):
    new.memory.personalities.all()
    untouched = (common := new.home.personalities / "common.md").read_bytes()
    write(common, "Be brief")
    with pytest.raises(InputError, match=r"would overwrite .*common.md"):
        new.memory.import_file(exported)
    write(common, untouched)
    new.memory.remember("I keep goats")
    with pytest.raises(InputError, match="is not empty"):
        new.memory.import_file(exported)
    assert [fact.text for fact in new.memory.known()] == ["I keep goats"]


def test_an_export_goes_only_into_an_empty_folder_outside_the_home(exported, agent, cli):
    before = files_in(exported)
    assert "not an empty folder" in cli("export", exported).err
    assert "inside the home" in cli("export", agent.home.workspace / "out").err
    assert files_in(exported) == before


def test_a_backup_made_while_the_agent_writes_is_a_sound_home(open_agent, model, cli, tmp_path):
    agent = open_agent(background=True, recall__effort="fast")
    agent.ask("My locker code is 4417")
    agent.fork("twin", "everything")
    with agent.memory.record.write() as db:
        set_property(db, "half", "written")
        backup = Path(shutil.copytree(agent.transfer.backup(tmp_path / "copy"), tmp_path / "moved"))
    assert files_holding(backup, "halfwritten") == []
    assert "Open it with --home" in cli("import", backup).err
    for options in ([], ["--agent", "twin"]):
        hits = cli("--home", backup, *options, "recall", "locker", "--json").json
        assert "4417" in hits[0]["text"]
    assert Path(cli("backup", "--json").json["path"], "config.toml").exists()
