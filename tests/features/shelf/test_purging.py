import pytest
from helpers import files_holding
from scripted import Say
from shelving import HEATING, episode, every_object, git, shelve

from everthread.agent import Agent
from everthread.features.shelf import rewriter


def assert_gone(home, folder, word):
    assert word not in every_object(folder)
    assert files_holding(home, word) == []
    assert [path for path in home.rglob("*") if word in path.name.lower()] == []
    assert git(folder, "fsck", "--strict", "--unreachable") == ""
    assert git(folder, "status", "--porcelain") == ""


def test_a_purged_episode_is_in_no_git_object(agent, cli, home, folder, faults):
    secret = shelve(agent, title="The Quokkaberg safe", digest="Its code is quokkaberg77.")
    kept = shelve(agent, **HEATING, open=f"See [Quokkaberg](../{secret.path}).")
    cli("shelf", "rollup", secret.id, kept.id, "--title", "All", "--yes")
    git(folder, "tag", "-a", "spring", "-m", "Spring")
    git(folder, "branch", "side")
    git(folder, "mv", secret.path, "topics/quokkaberg.md")
    git(folder, "commit", "-m", "Rename Quokkaberg")
    git(folder, "gc")
    assert cli("shelf", "purge", "quokkaberg", "--yes").code == 0
    assert_gone(home, folder, "quokkaberg")
    assert [entry.id for entry in agent.shelf.episodes()] == [kept.id]
    assert "See (an erased episode)." in agent.shelf.read(kept.id)
    assert f"Add: {HEATING['title']}" in git(folder, "log", "spring")
    assert faults() == []
    shelve(agent)
    assert git(folder, "status", "--porcelain") == ""


def test_forgetting_a_text_reaches_old_versions_messages_and_stashes(agent, home, folder):
    entry = shelve(agent, **HEATING)
    file = folder / entry.path
    file.write_text(f"{entry.text}Quokkaberg77", encoding="utf-8")
    git(folder, "commit", "-am", "Add the code")
    file.write_text(f"{entry.text}Paid.\n", encoding="utf-8")
    git(folder, "commit", "-am", "Take quokkaberg77 out")
    file.write_text("quokkaberg77 again", encoding="utf-8")
    git(folder, "stash")
    (folder / "topics" / "backup.md~").write_text("quokkaberg77", encoding="utf-16")
    agent.forget(agent.preview_forgetting(matching="quokkaberg77"))
    assert_gone(home, folder, "quokkaberg")
    assert "Paid." in git(folder, "show", f"HEAD:{entry.path}")


def test_forgetting_a_message_takes_its_episode_and_names_the_remote(
    agent, model, cli, home, folder, tmp_path
):
    said = agent.ask("The safe's code is quokkaberg77")
    text = episode("The safe", "We set the code to quokkaberg77.")
    model.will(Say(calls=[("shelf_draft", {"markdown": text})]), "Drafted.")
    agent.ask("Write up the safe")
    agent.shelf.confirm(agent.shelf.drafts()[0].id)
    shelve(agent, **HEATING)
    git(tmp_path, "init", "--bare", remote := tmp_path / "remote.git")
    git(folder, "remote", "add", "backup", remote)
    git(folder, "push", "-u", "backup", "main")
    agent.fork("twin", "everything")

    result = cli("forget", said.message_id, "--yes")
    assert "The remote backup of the shelf shared keeps its copy" in result.out
    assert_gone(home, folder, "quokkaberg")
    assert_gone(home, home / "agents" / "twin" / "shelves" / "shared", "quokkaberg")
    with Agent.open(agent="twin", background=False) as twin:
        assert [entry.title for entry in twin.shelf.episodes()] == [HEATING["title"]]
    agent.ask("Hello")
    assert "quokkaberg" not in model.prompt


def test_a_purge_spares_episodes_on_the_same_subject(agent):
    first, second = (shelve(agent, **HEATING, done=f"Visit {n}.") for n in (1, 2))
    said = agent.ask("I wonder about the Daikin")
    agent.forget(agent.preview_forgetting(said.message_id))
    agent.forget(agent.shelf.preview_purge(first.id))
    assert [entry.id for entry in agent.shelf.episodes()] == [second.id]


def test_an_interrupted_purge_is_finished_on_the_next_start(
    agent, open_agent, home, folder, monkeypatch
):
    entry = shelve(agent, title="Quokkaberg")
    with monkeypatch.context() as patch:
        patch.setattr(rewriter, "garbage_collect", lambda *_, **__: exit())
        with pytest.raises(SystemExit):
            agent.forget(agent.shelf.preview_purge(entry.id))
    assert "quokkaberg" in every_object(folder)
    open_agent()
    assert_gone(home, folder, "quokkaberg")


def test_forgetting_a_person_takes_the_episodes_that_name_them(agent):
    agent.memory.remember("My dentist is Ingrid Quokkaberg")
    shelve(agent, title="A crown", done="Ingrid Quokkaberg fitted it.")
    kept = shelve(agent, **HEATING)
    agent.forget(agent.preview_forgetting(entity="Ingrid Quokkaberg"))
    assert [entry.id for entry in agent.shelf.episodes()] == [kept.id]
