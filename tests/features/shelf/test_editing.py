import pytest
from scripted import Say
from shelving import HEATING, episode, every_object, git, shelve

from everthread.config.errors import StorageError

KEY = "sk-proj-" + "Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf1Jg5Ps0YaU"


def test_an_edit_a_rename_and_a_deletion_by_hand_are_picked_up(agent, model, folder, faults):
    entry = shelve(agent, **HEATING)
    (folder / entry.path).write_text(entry.text.replace("Daikin", "Nibe"), encoding="utf-8")
    assert ["index drift" in fault for fault in faults()] == [True]
    agent.ask("Hello")
    assert ("Nibe" in model.prompt, "Daikin" in model.prompt) == (True, False)
    assert (faults(), git(folder, "status", "--porcelain")) == ([], "")

    (folder / entry.path).rename(renamed := folder / "topics" / "my pump (new).md")
    assert [hit.id for hit in agent.shelf.search("Nibe")] == [str(entry.id)]
    assert "topics/my%20pump%20%28new%29.md" in agent.shelf.index()
    assert "Nibe" in agent.shelf.read("topics/my%20pump%20%28new%29.md")
    renamed.unlink()
    assert (agent.shelf.search("Nibe"), agent.shelf.episodes(), faults()) == ([], [], [])


def test_what_another_client_pushes_is_picked_up(agent, cli, folder, tmp_path):
    shelve(agent)
    git(tmp_path, "clone", folder, clone := tmp_path / "clone")
    (clone / "topics" / "pump.md").write_text(episode(**HEATING), encoding="utf-8")
    git(clone, "add", ".")
    git(clone, "commit", "-m", "From the laptop")
    git(clone, "push")
    assert cli("recall", "Daikin", "--json").json[0]["details"]["path"] == "topics/pump.md"
    assert "Daikin" in git(folder, "show", "HEAD:INDEX.md")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"digest": "word " * 121}, "121 words"),
        ({"done": KEY}, "secret (API Key)"),
        ({"open": "[Plan](gone.md)"}, "gone.md is broken"),
    ],
)
def test_a_failing_edit_is_reported_and_never_committed(agent, cli, folder, fields, cause):
    shelve(agent)
    (folder / "topics" / "bad.md").write_text(episode("Bad", **fields), encoding="utf-8")
    shelve(agent, **HEATING)
    assert git(folder, "status", "--porcelain") == "?? topics/bad.md\n"
    assert KEY.lower() not in every_object(folder) + agent.shelf.read("bad").lower()
    for result in (cli("doctor"), cli("shelf", "sync")):
        assert (result.code, cause in result.out, KEY in result.out) == (1, True, False)


def test_doctor_sees_drift_and_a_secret_in_history_and_changes_nothing(agent, folder, faults):
    entry = shelve(agent)
    for text in (entry.text + KEY, entry.text):
        (folder / entry.path).write_text(text, encoding="utf-8")
        git(folder, "commit", "-am", "Edit")
    (folder / "INDEX.md").write_text("Mine", encoding="utf-8")
    history, drift = faults()
    assert "git holds a secret" in history
    assert "index drift: INDEX.md" in drift
    assert (folder / "INDEX.md").read_text(encoding="utf-8") == "Mine"
    agent.forget(agent.preview_forgetting(matching=KEY))
    assert (faults(), agent.shelf.read(entry.id)) == ([], entry.text)


def test_a_damaged_repository_does_not_stop_the_conversation(agent, open_agent, folder, faults):
    shelve(agent)
    (folder / ".git" / "refs" / "heads" / "main").write_text("1" * 40, encoding="utf-8")
    (folder / "topics" / "pump.md").write_text(episode(**HEATING), encoding="utf-8")
    assert open_agent().ask("Hello").text == "Noted."
    assert "git fsck" in faults()[-1]
    with pytest.raises(StorageError, match="git fsck"):
        shelve(agent, title="More")


def test_a_confirmed_episode_outlives_a_retry(agent, model):
    model.will(Say(calls=[("shelf_draft", {"markdown": episode(**HEATING)})]), "Drafted.")
    agent.ask("Write up the heat pump")
    entry = agent.shelf.confirm(agent.shelf.drafts()[0].id)
    agent.retry("Never mind", confirmed=True)
    assert [hit.id for hit in agent.shelf.search("Daikin")] == [str(entry.id)]
