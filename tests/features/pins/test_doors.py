import pytest
from helpers import eventually, write_history
from serving import serving

SESAME = "My son Leo is allergic to sesame."
BRIEF = "From now on, always answer in two sentences."

pytestmark = pytest.mark.slow


def test_the_command_lists_adds_edits_and_removes(cli):
    pin = cli("pins", "add", "I am allergic to kiwi.", "--json").json
    edited = cli("pins", "edit", pin["id"], "I am allergic to mango.", "--json").json

    assert [(each["topic"], each["text"]) for each in cli("pins", "--json").json] == [
        ("health", "I am allergic to mango.")
    ]
    assert cli("pins", "remove", edited["id"]).code == 0
    assert "Nothing is pinned" in cli("pins").out
    assert "not the id of a pin" in cli("pins", "remove", edited["id"]).err


def test_an_export_carries_pins_and_what_was_unpinned(agent, cli, tmp_path):
    agent.ask(f"{SESAME} {BRIEF}")
    agent.pins.remove(agent.pins.all()[1].id)
    assert cli("export", tmp_path / "out").code == 0

    assert cli("--home", tmp_path / "new", "import", tmp_path / "out").code == 0

    assert [e["text"] for e in cli("--home", tmp_path / "new", "pins", "--json").json] == [SESAME]


def test_the_slash_commands_pin_edit_list_and_unpin(agent):
    with serving(agent) as served:

        def send(text):
            return served.client.post("/ui/chat/send", data={"text": text}).text

        send(f"/pin {SESAME}")
        send(f"/pin #{agent.pins.all()[0].id} Leo is allergic to sesame and eggs.")
        (pin,) = agent.pins.all()
        assert "sesame and eggs" in send("/pins")
        assert "Unpinned" in send(f"/unpin {pin.id}")
        assert "Nothing is pinned" in send("/pins")


def test_a_home_from_before_pins_is_read_in_the_background(model, open_agent, tmp_path):
    filler = [f"The bus was {number} minutes late." for number in range(150)]
    before = open_agent(memory__pin_tokens=0)
    before.memory.import_file(write_history(tmp_path / "old.jsonl", SESAME, *filler))
    assert before.pins.all() == []
    before.close()

    agent = open_agent(background=True, memory__pin_tokens=800)

    eventually(lambda: SESAME in agent.pins.prompt().text)
