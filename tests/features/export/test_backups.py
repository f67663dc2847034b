"""Backups are made unasked, survive damage to the record, and are reached by erasure."""

import json
import os
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing
from datetime import datetime, timedelta

import pytest
from helpers import COMMAND, eventually, files_holding, missing, write_history

from everthread.agent import Agent, EverthreadError
from everthread.config.paths import Home
from everthread.features.export import backups, snapshots

PAGE = 4096


@pytest.fixture(autouse=True)
def default_backups(home, monkeypatch, configure):
    monkeypatch.delenv("EVERTHREAD_BACKUP__ENABLED")
    configure(recall__effort="fast")


@pytest.fixture
def clock(monkeypatch):
    """`clock(days=1)` sets the backups' clock that far ahead of the true time."""

    class Shifted(datetime):
        ahead = timedelta()

        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + cls.ahead

    for module in (backups, snapshots):
        monkeypatch.setattr(module, "datetime", Shifted)
    return lambda **ahead: setattr(Shifted, "ahead", timedelta(**ahead))


def say(*texts, agent=None):
    """One short run of a program."""
    with Agent.open(agent=agent, background=False) as opened:
        for text in texts:
            opened.say(text)


def said(agent=None):
    with Agent.open(agent=agent, background=False) as opened:
        return [each.text for each in opened.memory.threads.history("main", 100) if each.text]


def names(cli, *options):
    return [each["name"] for each in cli(*options, "backup", "list", "--json").json]


def overwrite(path, offset, size=PAGE):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(size))


def zero_table(path, table="items"):
    with closing(sqlite3.connect(path)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name=?", [table]).fetchone()
    overwrite(path, (page - 1) * PAGE)


def zero_the_end_of_a_text(path):
    overwrite(path, path.read_bytes().rindex(b"the very end") // PAGE * PAGE)


def drop_every_table(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode=WAL")


LONG = "A long story. " * 900 + "This is the very end"
DAMAGE = {
    "a table's page": zero_table,
    "the first page": lambda path: overwrite(path, 0),
    "a text's last page": zero_the_end_of_a_text,
    "emptied": lambda path: path.write_bytes(b""),
    "removed": lambda path: path.unlink(),
    "no tables": drop_every_table,
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_told_and_never_copied_and_one_command_undoes_it(
    kind, cli, home, tmp_path, clock
):
    say("The locker code is 4417", LONG)
    before = names(cli)
    DAMAGE[kind](record := home / "record.db")
    for command in (["backup"], ["backup", tmp_path / "copy"]):
        refused = cli(*command)
        assert refused.code == 1 and "`everthread backup restore`" in refused.err
    clock(days=1)
    cli("threads")
    assert names(cli) == before != [] and not (tmp_path / "copy").exists()

    ruin = record.read_bytes() if record.exists() else None
    kept = cli("backup", "restore", "--json").json["kept"]
    assert said() == ["The locker code is 4417", LONG]
    assert ruin is None or (home / kept / "record.db").read_bytes() == ruin


@pytest.mark.parametrize("kind", ["emptied", "removed"])
def test_a_lost_record_is_never_taken_for_an_empty_one(kind, cli, home, monkeypatch):
    monkeypatch.setenv("EVERTHREAD_BACKUP__ENABLED", "false")
    say("The locker code is 4417")
    DAMAGE[kind](home / "record.db")
    for command in (["recall", "locker"], ["remember", "I keep bees"], ["ask", "Hello"]):
        refused = cli(*command)
        assert refused.code == 1 and "missing or empty" in refused.err
    with pytest.raises(EverthreadError, match="has no backup"):
        Agent.open()
    doctor = cli("doctor")
    assert doctor.code == 1 and "missing or empty" in doctor.out


def test_a_running_agent_backs_up_its_closed_forks_and_tells_of_damage(
    cli, home, open_agent, monkeypatch, clock
):
    monkeypatch.setattr("everthread.features.export.feature.LOOK_SECONDS", 0.05)
    agent = open_agent(background=True)
    fork = agent.fork("work")
    with monkeypatch.context() as unbacked:
        unbacked.setenv("EVERTHREAD_BACKUP__ENABLED", "false")
        say("The door code is 9021", agent="work")
    eventually(lambda: names(cli, "--agent", "work"))
    with agent.backups.store.locked(), backups.BackupStore(fork, agent.settings.backup).locked():
        zero_table(fork.record)
    clock(days=1)
    (notice,) = eventually(lambda: agent.threads.replies_after(0))
    assert "`everthread --agent work backup restore`" in notice.text
    rows = {row["name"]: row["status"] for row in json.loads(cli("doctor", "--json").out)}
    assert (rows["backups"], rows["backups of work"]) == ("ok", "fault")
    assert cli("--agent", "work", "backup", "restore").code == 0
    assert said("work") == ["The door code is 9021"]


def test_a_day_without_change_adds_no_backup_and_unchanged_files_are_shared(cli, home, clock):
    (photo := home / "attachments" / "photo.jpg").parent.mkdir()
    photo.write_bytes(b"a photo")
    say(*map(str, range(10)))
    clock(days=1)
    say()
    (home / "record.db").touch()
    clock(days=2)
    say()
    say("Too little to be backed up before tomorrow")
    assert len(names(cli)) == 1
    clock(days=3)
    say()
    new, old = (home / "backups" / name / "attachments" / "photo.jpg" for name in names(cli))
    assert new.samefile(old) and not new.samefile(photo)


def test_backups_are_rotated_by_count_whatever_the_clock_says(cli, configure, clock):
    configure(backup__days=3)
    say(*map(str, range(20)))
    for day in (1, 2, 365):
        clock(days=day)
        say(f"Day {day}")
    assert [name.partition("-")[0] for name in names(cli)] == ["4", "3", "2"]
    clock(days=3)
    say("The clock is right again")
    assert [name.partition("-")[0] for name in names(cli)] == ["5", "4", "3"]


def test_a_spoilt_backup_never_outlasts_a_sound_one(cli, home):
    say("First")
    say("Second")
    spoilt, sound = names(cli)
    zero_table(home / "backups" / spoilt / "record.db")
    say("Third", "Fourth")
    assert names(cli)[1:] == [sound]


def test_a_restore_passes_over_a_spoilt_backup_and_can_be_taken_back(cli, home, configure):
    say("First")
    say("Second")
    zero_table(home / "backups" / names(cli)[0] / "record.db")
    configure(web__token="the-new-token")
    with Agent.open(background=False):
        assert "Stop it first" in cli("backup", "restore").err
        done_by_closing = names(cli)
    assert names(cli) == done_by_closing
    assert "is damaged" in cli("doctor").out
    assert "is not a backup" in cli("backup", "restore", "nonsense").err
    done = cli("backup", "restore", "--json").json
    assert done["skipped"] == done_by_closing[:1] and said() == ["First"]
    assert "the-new-token" in (home / "config.toml").read_text("utf-8")
    assert cli("backup", "restore", done["kept"]).code == 0
    assert said() == ["First", "Second"]


def test_a_turn_does_not_wait_for_a_backup(agent, monkeypatch):
    agent.ask("Hello")
    copying, answered, copy = threading.Event(), threading.Event(), snapshots.copy_databases

    def slowly(*arguments):
        with agent.memory.record.read() as db:
            db.exec_driver_sql("SELECT count(*) FROM items")
            copying.set()
            assert answered.wait(60)
        copy(*arguments)

    monkeypatch.setattr(snapshots, "copy_databases", slowly)
    (backing_up := threading.Thread(target=agent.backups.make)).start()
    assert copying.wait(60) and agent.ask("Are you there?").text
    assert backing_up.is_alive()
    answered.set()
    backing_up.join()
    assert len(agent.backups.all()) == 1


def test_forget_leaves_no_byte_in_any_backup_and_a_sound_one_to_restore(cli, home, tmp_path, model):
    with Agent.open(background=False) as agent:
        agent.ask("The locker code is quokka4417")
        agent.ask("I keep bees")
        agent.fork("twin", "everything")
    assert cli("backup", tmp_path / "copy").code == cli("backup", "restore").code == 0
    assert "record.db" in files_holding(home / "agents" / "twin" / "backups", "quokka4417")

    told = cli("forget", "--matching", "quokka4417", "--yes")
    assert "backups are replaced" in told.out + told.err
    assert str(tmp_path / "copy") in told.out + told.err
    assert files_holding(home, "quokka4417") == []
    assert "had forgotten" in cli("backup", "restore", tmp_path / "copy").err
    for name, options in ((None, []), ("twin", ["--agent", "twin"])):
        Home.locate(home, name).record.unlink()
        assert cli(*options, "backup", "restore").code == 0
        assert "I keep bees" in said(name)
    assert files_holding(home, "quokka4417") == []


def test_forget_finds_words_that_only_the_backups_still_hold(cli, home, tmp_path):
    say("I keep bees")
    say("The locker code is quokka4417")
    assert cli("backup", "restore", names(cli)[-1]).code == 0
    with Agent.open(background=False) as agent:
        assert agent.say("The lost message's id is not given again").id == "3"
        assert not agent.preview_forgetting(matching="wombat")
    assert cli("export", tmp_path / "out").code == 0
    assert cli("--home", tmp_path / "new", "import", tmp_path / "out").code == 0
    assert cli("forget", "--matching", "quokka4417", "--yes").code == 0
    assert files_holding(home, "quokka4417") == [] and len(names(cli)) == 1


def test_an_erasure_that_meets_damage_keeps_the_backups_and_the_restore_finishes_it(cli, home):
    say("I keep bees", "The locker code is quokka4417", *map(str, range(10)))
    say("The hive is by the gate, and its lock takes quokka4417, as I said on Monday")
    zero_table(home / "record.db", "usage")
    assert "backup restore" in cli("forget", "--matching", "quokka4417", "--yes").err
    assert "erasure" in cli("backup", "restore").out
    assert said()[0] == "I keep bees" and files_holding(home, "quokka4417") == []


def test_a_copy_is_restored_into_a_new_home_with_its_settings_files_and_people(cli, tmp_path):
    with Agent.open(background=False) as agent:
        agent.say("I keep bees")
        agent.sandbox.files.write("notes.txt", "hive 2")
        agent.fork("twin", "everything")
        agent.members.add("Anna")
        agent.members.agent("Anna").say("I keep hens")
        agent.transfer.backup(tmp_path / "copy")
    new = tmp_path / "new"
    assert cli("--home", new, "backup", "restore", tmp_path / "copy").code == 0
    assert cli("--home", new, "config", "get", "recall.effort").out.strip() == "fast"
    with Agent.open(new, agent="twin", background=False) as twin:
        assert twin.memory.threads.history("main", 1)[0].text == "I keep bees"
    assert (new / "workspace" / "notes.txt").read_text("utf-8") == "hive 2"
    assert "I keep hens" in cli("--home", new, "--member", "Anna", "recall", "hens").out


def test_looking_into_a_backup_does_not_spoil_it(cli, tmp_path):
    say("The locker code is 4417")
    path = cli("backup", "--json").json["path"]
    assert "4417" in cli("--home", path, "recall", "locker").out
    assert cli("--home", path, "export", tmp_path / "out").code == 0
    assert "read-only" in cli("--home", path, "remember", "I keep bees").err
    assert cli("backup", "restore", "--json").json["skipped"] == []


@pytest.mark.slow
@pytest.mark.parametrize("is_open", [False, True])
def test_recall_and_export_work_on_a_read_only_mount(is_open, cli, home, tmp_path):
    if not shutil.which("bwrap"):
        missing("This needs bubblewrap.")
    assert cli("import", write_history(tmp_path / "a.jsonl", "My locker code is 4417")).code == 0
    assert cli("agents", "fork", "twin", "--clone", "everything").code == 0
    (scratch := tmp_path / "scratch").mkdir()

    def run(*arguments):
        mounts = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", home, home]
        environment = {**os.environ, "TMPDIR": str(scratch)}
        command = [*mounts, *COMMAND, *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    with Agent.open(background=False) as writer:
        writer.memory.remember("My locker is blue")
        if not is_open:
            writer.close()
        found = run("recall", "locker")
        assert "4417" in found.stdout and "blue" in found.stdout and not found.stderr
        assert run("export", tmp_path / "out").returncode == 0
    assert "items.jsonl" in files_holding(tmp_path / "out" / "agents" / "twin", "4417")
    if not is_open:
        assert f"{home} is read-only" in run("remember", "I keep bees").stderr
        assert run("backup", tmp_path / "copy").returncode == 0
        assert "4417" in cli("--home", tmp_path / "copy", "recall", "locker").out
    assert files_holding(scratch, "4417") == []


@pytest.mark.slow
def test_on_postgresql_a_backup_goes_only_into_an_empty_database(cli, home, postgres, monkeypatch):
    monkeypatch.setenv("EVERTHREAD_DATABASE_URL", postgres.new_database())
    say("I keep bees", "The locker code is quokka4417")
    assert "never overwritten" in cli("backup", "restore").err
    assert cli("backup").code == 0 and len(names(cli)) == 1
    assert cli("forget", "--matching", "quokka4417", "--yes").code == 0
    assert files_holding(home, "quokka4417") == []

    monkeypatch.setenv("EVERTHREAD_DATABASE_URL", postgres.new_database())
    assert "missing or empty" in cli("recall", "bees").err
    assert cli("backup", "restore").code == 0
    say("And hens")
    assert said()[0] == "I keep bees" and said()[-1] == "And hens"


@pytest.mark.slow
def test_on_servers_a_fork_is_backed_up_only_by_the_machine_that_uses_it(
    cli, postgres, monkeypatch
):
    monkeypatch.setenv("EVERTHREAD_DATABASE_URL", postgres.new_database())
    assert cli("agents", "fork", "work").code == 0
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("EVERTHREAD_BACKUP__ENABLED", "false")
        say("I keep bees", agent="work")
        elsewhere.setattr("socket.gethostname", lambda: "another-machine")
        assert cli("backup").code == 0 and not names(cli, "--agent", "work")
    assert cli("backup").code == 0 and names(cli, "--agent", "work")
