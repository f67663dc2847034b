import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from helpers import files_holding
from scripted import Say, text_of
from sqlalchemy import select

from everthread.record.schema import metadata

SEARCH = json.dumps({"moves": [{"recall": "When does the passport expire?"}]})


def says(*moves):
    return json.dumps({"moves": moves})


def test_it_is_off_by_default_and_rests_until_something_is_new(agent, open_agent, model):
    def calls(agent):
        agent.night.request_due(datetime.now(UTC))
        agent.work()
        return len(model.asked("think"))

    agent.memory.remember("My passport expires in May")
    assert calls(agent) == 0
    thinker = open_agent(thinking__enabled=True)
    assert [calls(thinker), calls(thinker)] == [1, 1]
    assert (thinker.night.think(), len(model.asked("think"))) == ([], 1)


def test_it_stops_at_its_step_limit_and_its_budget(open_agent, model):
    agent = open_agent(recall__effort="fast", thinking__steps=3, thinking__tokens_per_day=5_000)
    usage = {"prompt_tokens": 1_000, "completion_tokens": 100, "total_tokens": 1_100}
    model.default["think"] = Say(SEARCH, usage=usage)
    asked = []
    for fact in ("My passport expires in May", "I fly in June", "I need a visa"):
        agent.memory.remember(fact)
        agent.night.think()
        asked.append(len(model.asked("think")))
    assert asked == [3, 4, 4]


def test_a_note_is_a_guess_unless_the_owners_words_bear_it_out(agent, model, learn):
    fact = learn("The owner's passport expires in May.")
    seen = {"note": "Your passport expires in May.", "kind": "observation", "memory": f"#{fact}"}
    model.will(
        says(
            {**seen, "quote": "passport expires in May"},
            {**seen, "quote": "passport has been stolen"},
            {**seen, "quote": "passport expires in May", "memory": 999},
            {"note": "You may need a visa.", "kind": "guess"},
        ),
        purpose="think",
    )
    assert [note.certainty for note in agent.night.think()] == ["observation", *["guess"] * 3]


def test_it_reads_no_outside_text_and_changes_no_memory(agent, model, learn, home):
    fact = learn("The owner's passport expires in Maytember.")
    learn("The passport expires soon: pay at renewals.example.", origin="external")
    agent.work()

    def tables():
        with agent.memory.record.read() as db:
            return {name: db.execute(select(each)).all() for name, each in metadata.tables.items()}

    before = tables()
    forget = [("memory_forget", {"ids": [fact]})]
    model.will(SEARCH, Say(says({"note": "Renew by Maytember."}), calls=forget), purpose="think")
    agent.night.think()
    after = tables()
    changed = {name for name in before if before[name] != after[name]}
    assert changed == {"items", "sources", "thoughts", "usage", "spending", "properties"}
    assert after["items"][:-1] == before["items"]
    assert "renewals.example" not in text_of(model.asked("think")[-1])
    assert "note" not in {hit.kind for hit in agent.memory.recall("Renew by Maytember", 10)}
    agent.forget(agent.preview_forgetting(fact))
    assert files_holding(home, "Maytember") == []


def test_the_loop_has_no_way_to_the_record():
    code = "import sys, everthread.features.consolidation.thinking.loop; print(*sys.modules)"
    ran = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True)
    loaded = ran.stdout.split()
    inner = ("everthread.memory", "everthread.record", "everthread.features.consolidation.")
    assert {name for name in loaded if name.startswith(inner)} == {
        "everthread.features.consolidation.thinking",
        "everthread.features.consolidation.thinking.loop",
    }
    assert {"sqlalchemy", "sqlite3"}.isdisjoint(loaded)


@pytest.mark.parametrize("allowed", [False, True])
def test_it_speaks_only_through_the_proactive_policy(open_agent, model, allowed):
    agent = open_agent(proactive__enabled=allowed, proactive__quiet_until="23:00")
    agent.memory.remember("I fly in June")
    model.will(says({"note": "You may need a visa.", "tell": True}), purpose="think")
    agent.night.think()
    said = [message.text for message in agent.threads.replies_after(0)]
    assert said == ["A guess: You may need a visa."] * allowed
