"""Which statement is the later one, and what is shown of one that no longer holds."""

import json
import random
from datetime import UTC, datetime

import pytest
from helpers import mine, write_history
from scripted import Say, finds, numbered_lines, relates

BERGEN = ("I live in Bergen", "The owner lives in Bergen.")
OSLO = ("I moved to Oslo", "The owner moved to Oslo.", {"topic": "where the owner lives"})
CAT = ("my cat is called Misha", "The owner's cat is called Misha.")
MARCH, JUNE = "2024-03-10T10:00:00Z", "2024-06-10T10:00:00Z"
CITIES = ("Bergen", "Oslo", "Rome")


@pytest.fixture
def tell(agent, tmp_path):
    """Imports (text, time) pairs as a thread of their own, and mines it."""
    names = (f"h{number}.jsonl" for number in range(99))

    def run(*said):
        messages = [{"text": text, "time": time} for text, time in said]
        agent.memory.import_file(write_history(tmp_path / next(names), *messages))
        mine(agent)

    return run


@pytest.fixture
def moved(agent, model, tell):
    """The facts by their text, after a move that outdates half of a message."""
    model.default |= {"extract": finds(BERGEN, CAT, OSLO), "relate": relates(Oslo="Bergen")}
    tell((f"{BERGEN[0]}, and {CAT[0]}.", MARCH))
    tell((OSLO[0], JUNE))
    return {fact.text: fact for fact in agent.memory.known(past=True)}


def holding(agent):
    return {fact.text for fact in agent.memory.known()}


def one_home_at_a_time(request):
    homes = [(n, city) for n, line in numbered_lines(request) for city in CITIES if city in line]
    relations = [
        {"fact": number, "replaces": [n for n, other in homes if other != city]}
        for number, city in homes
    ]
    return json.dumps({"relations": relations})


@pytest.mark.parametrize("step", [1, -1], ids=["in order", "newest first"])
def test_a_cancellation_ends_a_booking_for_a_later_day(agent, model, tell, step):
    day = {"since": "2024-03-26", "about": "2024-03-26"}
    booked = ("I fly to Rome on the 26th", "The owner flies to Rome on 26 March 2024.", day)
    cancelled = ("the trip is off", "The owner cancelled the trip.", {"about": "2024-03-26"})
    model.default |= {"extract": finds(booked, cancelled), "relate": relates(cancelled="flies")}
    for said in [(booked[0], MARCH), (cancelled[0], "2024-03-24T10:00:00Z")][::step]:
        tell(said)
    (fact,) = agent.memory.known()
    why = agent.memory.why(fact.id)
    assert (fact.text, why.said[0].day, why.about) == (cancelled[1], 24, "2024-03-26")


def test_a_booking_comes_with_its_cancellation_after_that_is_outdated_too(agent, model, tell):
    booked = ("I booked Primrose Valley", "The owner booked Primrose Valley.")
    cancelled = ("the trip is off", "The owner cancelled the trip, and awaits a refund.")
    repaid = ("got the money", "The owner has received the money.")
    model.default["extract"] = finds(booked, cancelled, repaid)
    tell((booked[0], MARCH))
    model.default["relate"] = relates(cancelled="Primrose")
    tell((cancelled[0], JUNE))
    model.default["relate"] = relates(received="cancelled")
    tell((repaid[0], "2024-07-10T10:00:00Z"))

    agent.ask("Primrose Valley?", "new")

    assert holding(agent) == {repaid[1]}
    assert cancelled[1] in model.prompt and repaid[1] in model.prompt


def test_a_move_ends_the_old_home_though_much_else_is_known_of_the_new(agent, model, tell):
    for what in ("opera", "harbour", "trams", "museums", "parks", "cafes", "fjord", "marathon"):
        agent.memory.remember(f"The owner likes the {what} in Oslo.")
    model.default |= {"extract": finds(BERGEN, OSLO), "relate": relates(moved="Bergen")}
    tell((BERGEN[0], MARCH))
    tell((OSLO[0], JUNE))
    assert holding(agent) & {BERGEN[1], OSLO[1]} == {OSLO[1]}


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 16))]
)
def test_the_order_of_mining_changes_nothing(agent, model, tell, seed):
    chance = random.Random(seed)
    life = [(chance.choice(CITIES), datetime(2024, month, 10, tzinfo=UTC)) for month in range(1, 7)]
    model.default["extract"] = finds(*((f"in {c}", f"The owner lives in {c}.") for c in CITIES))
    model.default["relate"] = one_home_at_a_time
    waiting = chance.sample(life, len(life))
    while waiting:
        size = chance.randint(1, 3)
        batch, waiting = sorted(waiting[:size], key=lambda each: each[1]), waiting[size:]
        tell(*((f"I live in {city}", time.isoformat()) for city, time in batch))
    moves = [each for at, each in enumerate(life) if not at or life[at - 1][0] != each[0]]
    ends = [time for _, time in moves[1:]] + [None]
    facts = sorted(agent.memory.known(past=True), key=lambda fact: fact.time)
    assert [(fact.text, fact.time, fact.details["valid_to"]) for fact in facts] == [
        (f"The owner lives in {city}.", start, end)
        for (city, start), end in zip(moves, ends, strict=True)
    ]


def test_threads_that_are_mined_side_by_side_meet_each_other(agent, model):
    model.default["extract"] = finds(*((f"in {c}", f"The owner lives in {c}.") for c in CITIES))
    model.default["relate"] = one_home_at_a_time
    for city in CITIES:
        agent.ask(f"I live in {city}", thread=city)
    assert len(mine(agent)) == 3
    assert holding(agent) == {"The owner lives in Rome."}


def test_an_outdated_statement_comes_with_what_replaced_it(agent, model, moved):
    model.will(Say(calls=[("memory_recall", {"query": "What do I have in Bergen?"})]), "Nothing.")
    agent.ask("What did I say about Bergen?")
    first, second = model.asked()[-2:]
    for shown in (json.dumps(first["messages"]), second["messages"][-1]["content"]):
        assert "Bergen" in shown and OSLO[1] in shown
        assert f"replaced by #{moved[OSLO[1]].id}" in shown


def test_only_the_outdated_part_of_a_message_is_marked(agent, model, moved):
    (message_id,) = moved[BERGEN[1]].sources
    model.will(Say(calls=[("memory_read", {"id": message_id})]), "Read.")
    agent.ask("Read that message")
    mark = f"outdated as of 2024-06-10, replaced by #{moved[OSLO[1]].id}"
    assert f"⟦{mark}: {BERGEN[0]}⟧, and {CAT[0]}." in model.asked()[-1]["messages"][-1]["content"]


@pytest.mark.parametrize("mode", ["best", "all"])
def test_a_search_of_the_past_brings_the_replacement_once(agent, model, moved, mode):
    model.will(Say(calls=[("memory_search", {"queries": ["Bergen"], "mode": mode})]), "Found.")
    agent.ask("Search for it")
    shown = model.asked()[-1]["messages"][-1]["content"]
    assert "Bergen" in shown and shown.count(OSLO[1]) == 1


def test_why_gives_both_statements_in_words(cli, moved):
    for asked in (BERGEN[1], OSLO[1]):
        told = cli("why", moved[asked].id).out
        assert BERGEN[1] in told and OSLO[1] in told


def test_a_conflict_is_shown_together_until_one_side_is_said_again(agent, model, tell):
    may = ("born on 3 May", "Anna's birthday is 3 May.")
    july = ("turns a year older on 9 July", "Anna's birthday is 9 July.")
    model.default["extract"] = finds(may, july)
    model.will('{"relations": [{"fact": 2, "conflicts": [1]}]}', purpose="relate")
    tell((f"Anna was {may[0]}", MARCH))
    tell((f"Anna {july[0]}", JUNE))
    assert holding(agent) == {may[1], july[1]}
    newer, older = agent.memory.known()
    assert [each.text for each in agent.memory.why(older.id).conflicts] == [newer.text]
    agent.ask("Whose birthday is on 3 May?")
    assert july[1] in model.prompt and "conflicts with #" in model.prompt
    tell((f"I checked: Anna was {may[0]}", "2024-07-01T10:00:00Z"))
    assert holding(agent) == {may[1]}


def test_the_owners_name_and_alias_find_the_facts_about_the_owner(agent, model, tell):
    names = {"owner_names": ["Ingrid Dahl", "Pippa"]}
    model.default["extract"] = finds(
        ("I'm Ingrid Dahl", "The owner is called Ingrid Dahl.", names),
        ("I work as a vet", "The owner works as a vet."),
        (
            "Ola works as a pilot",
            "Ola works as a pilot.",
            {"entities": [{"name": "Ola", "type": "person"}]},
        ),
    )
    tell(("I'm Ingrid Dahl, Pippa to my friends", MARCH))
    tell(("I work as a vet", MARCH), ("Ola works as a pilot", JUNE))
    for name in ("Ingrid", "Pippa"):
        about = {item.text for item in agent.memory.entities.overview(name).newest}
        assert "The owner works as a vet." in about and "Ola works as a pilot." not in about
        jobs = [hit.text for hit in agent.memory.recall(f"What is {name}'s job?", limit=9)]
        assert "vet" in next(text for text in jobs if "work" in text)
