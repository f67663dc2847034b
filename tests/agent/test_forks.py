import pytest


@pytest.mark.parametrize(
    ("clone", "has_personality", "has_memory"),
    [("nothing", False, False), ("personalities", True, False), ("everything", True, True)],
)
def test_a_fork_starts_with_what_was_asked_and_then_goes_its_own_way(
    agent, model, cli, clone, has_personality, has_memory
):
    agent.ask("I keep bees")
    agent.memory.personalities.update("common", "Rhyme.")
    (agent.home.workspace / "notes.txt").write_text("x")
    assert cli("agents", "fork", "twin", "--clone", clone).code == 0
    agent.ask("I also keep goats")
    cli("--agent", "twin", "ask", "I keep llamas")
    assert ("Rhyme." in model.prompt, "bees" in model.prompt) == (has_personality, has_memory)
    assert (agent.home.fork("twin").workspace / "notes.txt").exists() is has_memory
    assert "goats" not in model.prompt
    assert not any("llamas" in hit.text for hit in agent.memory.recall("llamas", limit=9))


def test_a_fork_inherits_settings_under_the_fork_agent_section_and_its_own(model, open_agent, cli):
    open_agent(topology="window", model__retries=9, fork_agent__model__name="cheap").fork("twin")
    cli("--agent", "twin", "config", "set", "topology", "on-demand")
    settings = open_agent(agent="twin").settings
    assert (settings.model.name, settings.model.retries, settings.topology) == (
        "cheap",
        9,
        "on-demand",
    )
    assert settings.model.base_url == model.url
    assert open_agent().settings.model.name == "scripted"


def test_agents_are_listed_and_deleted_and_names_stay_inside_the_home(cli):
    cli("agents", "fork", "twin")
    assert [cli("agents", "fork", name).code for name in ("twin", "../up")] == [1, 1]
    assert cli("agents", "--json").json == ["twin"]
    cli("agents", "delete", "twin", "--yes")
    assert "no agent named 'twin'" in cli("--agent", "twin", "threads").err
