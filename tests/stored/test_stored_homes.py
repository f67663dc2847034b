"""Each archive here is a home that a released version wrote. None is ever written again."""

import json
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from everthread.record.database import Record
from everthread.record.schema import REVISION

HOMES = sorted(Path(__file__).parent.glob("*.zip"))


def test_the_current_format_has_a_home():
    assert HOMES[-1].stem == REVISION


@pytest.mark.parametrize("archive", HOMES, ids=lambda path: path.stem)
def test_it_opens_whole(archive, home, model, open_agent, cli):
    with zipfile.ZipFile(archive) as kept:
        kept.extractall(home)
    Record(home / "record.db").close()
    rows = json.loads((home / "rows.json").read_text())
    with closing(sqlite3.connect(home / "record.db")) as db:
        now = {name: db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in rows}
    assert now.pop("properties") >= rows.pop("properties")  # A migration may leave work to do.
    assert now == rows

    agent = open_agent(recall__effort="fast")
    memory = agent.memory
    assert {thread.name for thread in agent.threads.all()} >= {"main", "plan-b", "example"}
    assert "Marta" in memory.recall("Where is the spare key?")[0].text
    assert "October" in memory.recall("When was the boiler serviced?")[0].text
    assert {fact.text for fact in memory.known()} == {"The owner keeps bees.", "I work at Globex"}
    assert "I work at Acme" in [fact.text for fact in memory.known(past=True)]
    assert memory.observations()
    assert agent.threads.history(limit=100)[1].calls[0].name == "personality_load"
    if archive.stem > "0002":
        assert "Water the bees" in [each.text for each in agent.schedules.all()]
        assert [call.tool for call in agent.runs.calls(agent.runs.all()[0].id)] == ["memory_forget"]
    if archive.stem > "0018":
        assert any("Okafor" in each.text for each in agent.schedules.all())
        assert (home / "attachments/files/hives.csv").read_text() == "hive,kg\nOak,12\n"
        annas = agent.members.agent("Anna").memory.known()
        assert [fact.text for fact in annas] == ["I play the oboe"]
    agent.ask("Ahoy", "plan-b")
    assert "Say arr." in model.prompt and "<log>" in model.prompt
    agent.work()
    assert cli("doctor").code == 0
