"""What is erased is what the preview listed, and all else is as it was."""

import random

import pytest
from helpers import files_holding

from everthread.memory.facts.policy import Proposal
from everthread.record import threads
from everthread.record.items import SELECT_ITEMS, Item, load_item
from everthread.record.storing import Draft
from everthread.record.turns import from_agent, from_owner

CLAUSES = ["my {} code is {}", "the {} opens with {}", "I wrote {1} on the {0}"]
THINGS = ["gate", "locker", "bicycle", "cellar", "safe", "attic", "garage", "boat"]
JOINS = [", and ", ". ", "; ", "\n"]
FILLER = ["I never even tried", "It rains in Tromsø", "今天很热", "Thanks a lot"]


def spelt(number, chance):
    return f"{number:,}".replace(",", chance.choice(["", ",", ".", " ", "–"]))


def fill(agent, chance):
    """Messages that state several facts each, and replies that repeat some. Returns their codes."""
    codes, record = {}, agent.memory.record
    places = [agent.threads.create(name).id for name in ("one", "two")]
    for _ in range(8):
        told = {
            chance.randrange(1_111, 9_999) * 1_000 + chance.randrange(111, 999): thing
            for thing in chance.sample(THINGS, chance.randint(1, 3))
        }
        clauses = [chance.choice(CLAUSES).format(told[n], spelt(n, chance)) for n in told]
        text = chance.choice(JOINS).join([*clauses, *chance.sample(FILLER, chance.randint(0, 1))])
        echo = spelt(chance.choice([*told, *codes.values()]), chance)
        reply = chance.choice(["Noted.", f"So {echo}.", f"Good morning. I have {echo} on file."])
        with record.write() as db:
            drafts: list[Draft] = [from_owner(text), from_agent(reply)]
            message = load_item(db, threads.append(db, chance.choice(places), drafts)[0])
        for (number, thing), clause in zip(told.items(), clauses, strict=True):
            fact = Proposal(f"The {thing} code is {number}.", "owner", message.time, message)
            if chance.random() < 0.7:
                fact.evidence = clause
            codes[agent.memory.facts.add(fact)] = number
    return codes


def held(numbers, text):
    digits = "".join(filter(str.isdigit, text or ""))
    return {number for number in numbers if str(number) in digits}


def stored(agent):
    with agent.memory.record.read() as db:
        return {row.id: Item(*row) for row in db.execute(SELECT_ITEMS)}


@pytest.mark.parametrize("seed", range(8))
def test_what_is_erased_equals_the_preview_and_all_else_is_unchanged(open_agent, home, seed):
    agent, chance = open_agent(), random.Random(seed)
    codes = fill(agent, chance)
    for _ in range(4):
        agent.memory.personalities.all()
        before = stored(agent)
        fact = chance.choice([key for key in codes if before[key].text])
        by = chance.choice(["fact", "text", "message"])
        if by == "text":
            plan = agent.preview_forgetting(matching=spelt(codes[fact], chance))
        else:
            source = agent.memory.why(fact).sources if by == "message" else []
            plan = agent.preview_forgetting(source[0].id if source else fact)
        keys = [row.key for row in plan.listing.rows]
        keep = chance.sample(keys, min(chance.choice([0, 0, 0, 1, 2]), len(keys)))
        shown = {int(row.key): row for row in plan.listing.without(keep).going}
        assert stored(agent) == before

        agent.forget(plan.without(*keep))

        after, left = stored(agent), {int(each.item.id): each.text for each in plan.blanks}
        assert {key for key in after if after[key] != before.get(key)} == shown.keys()
        for key, row in shown.items():
            assert after[key].text == (left[key] if row.is_partial else None)
        if keep:
            return  # What was unticked may now lack its fact or its source.
        for separator in ("", ",", ".", " ", "–"):
            assert files_holding(home, f"{codes[fact]:,}".replace(",", separator)) == []
        if by != "message":
            facts = [key for key in shown if before[key].kind == "fact"]
            assert facts == [fact]
            for key, row in shown.items():
                others = {number for number in codes.values() if number != codes[fact]}
                if before[key].role == "user":
                    assert held(others, after[key].text) == held(others, before[key].text), row
