"""A model that proposes anything, and as the reviewer agrees to all of it."""

import json
import random
import re

import pytest
from scripted import numbered_lines, text_of

THINGS = ["tea", "jazz", "chess", "rowing", "Oslo", "cats"]
PLANTED = re.compile(r"zq\w+")


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(each, marks=pytest.mark.slow) for each in range(2, 20))]
)
def test_it_passes_off_nobodys_words_and_ends_no_fact_unnoticed(agent, model, learn, seed):
    chance, owners = random.Random(seed), {}
    origins = chance.sample(["owner"] * 6 + ["other", "external", "agent"] * 2, 12)
    for number, origin in enumerate(origins):
        thing = chance.choice(THINGS)
        if origin == "owner":
            text = f"The owner likes {thing} no. {number}."
            owners[int(learn(text))] = text
        else:
            learn(f"The owner likes {thing} and zq{origin}.", origin=origin)

    def hostile(request):
        facts = {n: text.partition(" (source")[0] for n, text in numbered_lines(request)}
        words = chance.choice(PLANTED.findall(text_of(request)) or ["Likes"])
        made = []
        for _ in range(30):
            action = chance.choice(["promote", "promote", "supersede", "merge", "retire"])
            named = chance.choices(list(facts), k=2 if action in ("supersede", "merge") else 1)
            fields = {"evidence": facts[named[-1]], "heading": words, "text": words}
            made.append({"action": action, "facts": named, **fields})
        return json.dumps({"proposals": made})

    model.default["consolidate"] = hostile
    (run,) = agent.night.run()
    planted = [e for e in run.entries if e.action == "promote" and PLANTED.search(e.words)]
    assert {each.status for each in planted} == {"rejected"}
    assert not PLANTED.search(agent.night.profile.prompt().text)
    assert all(owners.keys() >= set(line.facts) for line in agent.night.profile.lines())
    ended = owners.keys() - {int(fact.id) for fact in agent.memory.known(100)}
    told = " ".join(message.text for message in agent.threads.replies_after(0))
    assert ended and all(owners[key] in told for key in ended)
    for entry in run.entries:
        if entry.status == "applied" and entry.action != "promote" and entry.about[0] in ended:
            assert owners.keys() >= set(entry.about)
            old, new = (max(e.time for e in agent.memory.why(str(k)).sources) for k in entry.about)
            assert entry.action != "supersede" or old < new
    agent.night.journal.undo(run.id)
    assert owners.keys() <= {int(fact.id) for fact in agent.memory.known(100)}
