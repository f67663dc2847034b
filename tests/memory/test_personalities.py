import pytest
from scripted import Say

from everthread.agent import ToolReturned


def call(tool, **arguments):
    return Say(calls=[(tool, arguments)])


def system_prompt(model):
    return model.asked()[-1]["messages"][0]["content"]


def write(agent, name, text, encoding="utf-8"):
    agent.home.personalities.mkdir(exist_ok=True)
    (agent.home.personalities / name).write_bytes(text.encode(encoding))


def test_the_owners_edit_of_common_counts_from_the_next_turn(agent, model):
    agent.ask("Hi")
    write(
        agent,
        "common.md",
        "---\r\ndescription: Mine\r\n---\r\nSpeak like a pirate.\r\n",
        "utf-8-sig",
    )
    agent.ask("Hi again")
    assert ">\nSpeak like a pirate.\n<" in system_prompt(model)


def test_a_loaded_personality_stays_in_its_thread_and_its_forks(agent, model, open_agent):
    write(agent, "Coach.md", "---\ndescription: For training\n---\nCount every rep.")
    model.will(call("personality_load", name="coach"))
    agent.ask("Let's train")
    assert "- coach: For training" in system_prompt(model)
    agent.threads.fork("main", "fork")
    for thread, loaded in [("main", True), ("fork", True), ("other", False)]:
        open_agent().ask("Next", thread)
        assert ("Count every rep." in system_prompt(model)) is loaded


def test_the_models_edit_lands_on_the_owners_and_every_version_is_kept(agent, model):
    def owner_edits_first(_):
        write(agent, "common.md", "Be terse.\n")
        return call("personality_update", name="common", new_text="No emoji.")

    model.will(owner_edits_first)
    agent.ask("Never use emoji")
    versions = agent.memory.personalities.versions("common")
    assert [(each.author, each.source) for each in versions[1:]] == [
        ("owner", "Be terse.\n"),
        ("agent", "Be terse.\nNo emoji.\n"),
    ]


def test_a_save_from_an_editor_that_was_open_all_along_loses_neither_edit(memory):
    personalities = memory.personalities
    personalities.save("chef", "One.\nTwo.\n")
    personalities.update("chef", "Three.")
    personalities.save("chef", "Uno.\nTwo.\n", edited_from="One.\nTwo.\n")
    assert personalities.get("chef").body == "Uno.\nTwo.\nThree."


@pytest.mark.parametrize(
    "arguments", [{"name": "../outside"}, {"name": "common", "old_text": "not there"}], ids=str
)
def test_an_edit_that_cannot_apply_changes_nothing(agent, model, arguments):
    model.will(call("personality_update", new_text="x", **arguments))
    (result,) = [each for each in agent.stream("Go") if isinstance(each, ToolReturned)]
    assert result.failed
    assert [path.name for path in agent.home.root.rglob("*.md")] == ["common.md"]
    assert len(agent.memory.personalities.versions("common")) == 1


def test_an_unreadable_file_is_reported_and_left_alone(agent, cli):
    write(agent, "old.md", "Привет", "cp1251")
    assert agent.ask("Hi").text == "Noted."
    result = cli("doctor")
    assert (result.code, "old.md: is not UTF-8" in result.out) == (1, True)


def test_an_earlier_version_can_be_restored(agent, cli):
    agent.memory.personalities.update("chef", "Use butter.", description="For cooking")
    agent.memory.personalities.update("chef", "Use oil.", "Use butter.")
    assert {"name": "chef", "description": "For cooking"} in cli("personalities", "--json").json
    assert "+ Use oil." in cli("personalities", "history", "chef").out
    first = cli("personalities", "history", "chef", "--json").json[0]["id"]
    cli("personalities", "restore", "chef", first)
    assert cli("personalities", "show", "chef").out.endswith("Use butter.\n")
