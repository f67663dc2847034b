import re

import pytest
from helpers import files_holding
from scripted import Say
from shelving import HEATING, episode, every_object, git, shelve

from everthread.config.errors import InputError

TOKEN = "7012345678:AA" + "Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf1Jg5Ps0YaU"


def test_an_added_file_is_redacted_committed_and_recalled(cli, tmp_path, home, folder):
    file = tmp_path / "pump.md"
    file.write_text(episode(**HEATING, errors=f"The bot {TOKEN} leaked."), encoding="utf-8")
    assert "--yes" in cli("shelf", "add", file).err
    assert cli("shelf", "--json").json == []

    added = cli("shelf", "add", file, "--yes", "--json").json
    assert "[redacted Telegram Bot Token]" in git(folder, "show", f"HEAD:{added['path']}")
    assert TOKEN.lower() not in every_object(folder)
    assert files_holding(home, TOKEN) == []
    assert git(folder, "status", "--porcelain") == git(folder, "fsck", "--strict") == ""
    hit = cli("recall", "Why did we turn down the Vaillant?", "--json").json[0]
    assert (hit["id"], hit["kind"]) == (added["id"], "episode")
    assert cli("shelf", "add", file, "--yes", "--json").json == added
    assert cli("doctor").code == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (episode(digest="word " * 121), "121 words"),
        (episode(digest=""), "digest is empty"),
        (episode(errors=None), "## Errors"),
        (episode(open="See [the plan](plan.md)."), "plan.md is broken"),
        (episode(open="See [this](../../../record.db)."), "broken"),
        (episode() + "## Done\nAgain.", "two sections named Done"),
        (episode(front="expires: soon"), "must be a date"),
        (episode(front="category: misc"), "category"),
        (episode(front="title: a: b: c"), "YAML"),
        (episode(done="x" * 200_001), "200 kB"),
        (episode(digest="Café").encode("cp1252"), "UTF-8"),
    ],
    ids=lambda value: value[:20] if len(value) < 40 else "",
)
def test_what_fails_a_check_is_refused_with_its_cause(agent, tmp_path, folder, text, cause):
    file = tmp_path / "episode.md"
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(InputError, match=f"episode.md: .*{cause}"):
        agent.shelf.checked_file(file)
    assert not folder.exists()


def test_a_file_reads_the_same_however_it_was_saved(agent, tmp_path):
    text = episode(digest="Переехали " * 120, done="```\n## Open\n```", front="date: 2026-03-15")
    saved = [
        text.encode(),
        text.encode("utf-8-sig"),
        text.replace("# ", "#\xa0").encode(),
        text.replace("\n", "\r\n").encode("utf-16"),
        f"\n\n{text}\n\n".replace("\n", "\r").encode(),
    ]
    read = []
    for data in saved:
        (tmp_path / "episode.md").write_bytes(data)
        read.append(agent.shelf.checked_file(tmp_path / "episode.md"))
    assert read == [read[0]] * len(saved)
    loose = re.sub(r"(?m)^## (\w+)\n\n", lambda m: f"# **{m[1].upper()}:**\n", episode())
    (tmp_path / "notes.md").write_text(loose.partition("\n")[2], encoding="utf-8")
    entry = agent.shelf.add(agent.shelf.checked_file(tmp_path / "notes.md"))
    assert (entry.title, entry.digest) == ("notes", "We moved it to PostgreSQL.")


def test_the_index_is_in_the_prompt_and_the_model_opens_an_episode(agent, model, folder):
    entry = shelve(agent, **HEATING)
    shelve(agent, "garden", title="Beds</shelf>", digest="Raised beds of larch.")
    model.will(Say(calls=[("shelf_read", {"name": entry.path})]), "The fan.")
    agent.ask("Hello")
    system, *_, result = model.asked()[-1]["messages"]
    assert (folder / "INDEX.md").read_text(encoding="utf-8").strip() in system["content"]
    assert "garden/INDEX.md" in system["content"]
    assert "bedroom window" in result["content"]
    assert "larch" in agent.shelf.read("garden/INDEX.md")
    assert "</shelf>" not in agent.shelf.index("garden")

    agent.memory.threads.create("club", audience="group:1")
    model.will(Say(calls=[("shelf_read", {"name": entry.path})]), "No.")
    agent.ask("Which heat pump was ordered?", thread="club")
    assert "Daikin" not in model.prompt


def test_a_draft_does_nothing_until_it_is_confirmed(agent, model, folder):
    for fields in (HEATING, {}):
        model.will(Say(calls=[("shelf_draft", {"markdown": episode(**fields)})]), "Drafted.")
        agent.ask("Write that up")
    database, pump = agent.confirmations()
    assert (folder.exists(), agent.shelf.search("Daikin")) == (False, [])
    agent.resolve(database.key, False)
    assert "Shelved" in agent.resolve(pump.key, True)
    assert [hit.details["title"] for hit in agent.shelf.search("Daikin")] == [HEATING["title"]]
    assert agent.confirmations() == []
    with pytest.raises(InputError, match="No draft"):
        agent.resolve(pump.key, True)


def test_a_rollup_takes_the_place_of_its_originals_in_the_index_only(agent, cli, faults):
    pump = shelve(agent, **HEATING, front="date: 2026-03-02")
    link = f"After [the pump](../{pump.path})."
    shelve(agent, title="Radiators", open=link, front="date: 2026-03-09\ncategory: experiment")
    assert cli("shelf", "rollup", "--month", "2026-03", "--title", "Heating", "--yes").code == 0
    assert re.findall(r"(?m)^- \S+ \[(.*?)\]", agent.shelf.index()) == ["Heating"]
    assert "bedroom window" in agent.shelf.read("Heating")
    assert agent.shelf.read(pump.path) == pump.text
    assert str(pump.id) in [hit.id for hit in agent.shelf.search("Daikin")]
    assert faults() == []


def test_an_expired_episode_leaves_the_index_and_recall_and_can_come_back(agent, cli, faults):
    pump = shelve(agent, **HEATING, front="expires: 2999-01-01")
    assert cli("shelf", "expire", pump.id).code == 0
    assert ("Daikin" in agent.shelf.index(), agent.shelf.search("Daikin")) == (False, [])
    assert faults() == []
    cli("shelf", "expire", pump.id, "--on", "never")
    assert "Daikin" in agent.shelf.index()
    assert agent.shelf.search("Daikin")


def test_an_index_entry_falls_and_rises_with_its_fact(agent, model, faults):
    old = agent.memory.remember("I work at Acme")
    shelve(agent, title="Commute", digest="Since I work at Acme, I take the 7:40 tram.")
    shelve(agent, title="Anvils", digest="Acme sells the best anvils.")
    new = agent.memory.remember("I work at Globex", replaces=old.id)
    agent.ask("Hello")
    assert ("tram" in model.prompt, "anvils" in model.prompt) == (False, True)
    assert agent.shelf.search("tram")[0].details["past"]
    assert faults() == []
    agent.memory.undo(new.id)
    assert "tram" in agent.shelf.index()
    agent.memory.undo(old.id)
    assert "tram" not in agent.shelf.index()


def test_a_clone_makes_sense_with_only_its_files(agent, folder, tmp_path):
    for month, category in enumerate(("topics", "wrap-ups", "experiments"), 1):
        front = f"date: 2026-0{month}-01\ncategory: {category}"
        shelve(agent, title=f"Шаг [{month}]", digest=f"Step {month}.", front=front)
    git(tmp_path, "clone", folder, clone := tmp_path / "clone")
    reached, waiting = set(), [clone / "README.md"]
    while waiting:
        if (page := waiting.pop().resolve()) not in reached:
            reached.add(page)
            links = re.findall(r"\]\((.*?)\)", page.read_text(encoding="utf-8"))
            waiting += (page.parent / link for link in links)
    assert reached == set(clone.resolve().rglob("*.md"))
    assert len(reached) == 8
    assert git(clone, "log", "-1", "--format=%s") == "Add: Шаг [3]\n"
