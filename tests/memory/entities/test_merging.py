from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everthread.config.errors import InputError
from everthread.memory.entities import links
from everthread.memory.entities.labels import Label, load_entities
from everthread.memory.entities.links import Named
from everthread.memory.entities.matching import Match, compare
from everthread.record.threads import Threads

ANNA = ["Anna", "Анна Смирнова", "Аня"]


def person(name, qualifier=None, aliases=()):
    return Named(name, "person", aliases, qualifier)


def test_anya_anna_and_anna_smirnova_are_one_and_tanya_ann_and_joanna_are_not(world):
    for order in permutations(ANNA):
        ids = [world.say(f"I met {name}.")[0] for name in ["Таня", *order, "Ann", "Joanna"]]
        assert world.groups() == [["Ann"], ANNA, ["Joanna"], ["Таня"]]
        assert world.entities.get("Anya").name == "Анна Смирнова"
        world.write(links.withdraw, ids)


def test_two_colleagues_called_anna_stay_two(world):
    world.fact("Anna closed the deal.", person("Anna", "colleague in sales"))
    world.fact("Anna drew the logo.", person("Anna", "colleague in design"))
    world.catch_up()
    assert [e.qualifier for e in world.entities.all()] == [
        "colleague in sales",
        "colleague in design",
    ]
    with pytest.raises(InputError, match=r"could be e1 Anna \(colleague in sales\), e2"):
        world.entities.get("Anna")


def test_a_first_name_belongs_to_a_full_one_only_while_there_is_no_other(world):
    world.say("I met Anna.", "I met Anna Smirnova.")
    assert world.groups() == [["Anna", "Anna Smirnova"]]
    rival = world.say("I met Anna Petrova.")
    assert world.groups() == [["Anna"], ["Anna Petrova"], ["Anna Smirnova"]]
    world.write(links.withdraw, rival)
    assert world.groups() == [["Anna", "Anna Smirnova"]]


def test_a_shared_alias_does_not_join_two_people(world):
    world.fact("one", person("Anna", aliases=["Anna Smirnova"]))
    world.fact("two", person("Anna Petrova", aliases=["Anna"]))
    assert world.groups() == [["Anna", "Anna Petrova"], ["Anna", "Anna Smirnova"]]


def test_a_place_is_not_joined_to_a_person_through_their_shared_name(world):
    world.fact("…", Named("Victoria", "place"))
    world.say("I flew to Victoria.", "I met Victoria Hale.")
    assert world.groups() == [["Victoria"], ["Victoria Hale"]]


def test_a_nickname_that_extraction_reports_is_recognised_afterwards(world):
    fact = world.fact("Robert sails.", person("Robert Hale", aliases=["Skipper"]))
    (later,) = world.say("Lunch with Skipper.")
    assert world.write(links.items_of, world.entities.get("Robert Hale").id) == [fact, later]


def test_two_who_speak_in_one_thread_are_two_people(world):
    for name in ("a", "b"):
        Threads(world.record).create(name)
    for speaker, thread_id in [("Bob", 1), ("Robert", 1), ("Liz", 1), ("Elizabeth", 2)]:
        world.say("hello", speaker=speaker, thread_id=thread_id)
    assert world.groups() == [["Bob"], ["Elizabeth", "Liz"], ["Robert"]]


def test_translations_merge_by_meaning_and_neighbours_do_not(world):
    for name in ["Germany", "德国", "Германия", "Austria", "Австралия"]:
        world.fact(name, Named(name, "place"))
    for name, relation in [("Katya", "sister"), ("Катя", "сестра"), ("Катя", "начальник")]:
        world.fact(name, person(name, relation))
    world.catch_up()
    assert world.groups() == [
        ["Austria"],
        ["Germany", "Германия", "德国"],
        ["Katya", "Катя"],
        ["Австралия"],
        ["Катя"],
    ]


def test_a_split_holds_when_the_name_comes_up_again(world):
    world.say(*(f"I met {name}." for name in ANNA), "Я был с Аней.")
    rest, parted = world.entities.split("Anna", ["Аня"])
    assert (rest.aliases, parted.aliases) == (["Anna"], ["Аней"])
    world.say("Я видел Аню.")
    assert world.groups() == [["Anna", "Анна Смирнова"], ["Аней", "Аню", "Аня"]]
    assert world.entities.merge(f"e{rest.id}", f"e{parted.id}").id == rest.id
    assert len(world.groups()) == 1


def test_namesakes_can_be_split_by_their_items(either_world):
    world = either_world
    first, second, third = world.say("Anna sells.", "Anna draws.", "Anna sold more.")
    rest, parted = world.entities.split("Anna", items=[second])
    world.catch_up()
    assert world.entities.graph().entities_of([first, second, third]) == {
        first: [rest.id],
        second: [parted.id],
        third: [rest.id],
    }
    assert rest.id != parted.id


def test_undoing_a_run_parts_only_what_it_joined(world):
    world.say("I met Bob.", "I met Liz.")
    world.fact("one", person("Robert"), run_id=1)
    world.fact("two", person("Elizabeth"), run_id=2)
    world.write(links.undo_merges, 2)
    assert world.groups() == [["Bob", "Robert"], ["Elizabeth"], ["Liz"]]


def test_an_id_still_finds_its_entity_after_a_merge(world):
    one, other = world.say("I met Anna.", "I met Kuzya.")
    merged = world.entities.merge("e1", "e2")
    assert world.entities.find("e2") == [merged]
    assert world.write(load_entities, [2]) == {2: merged}
    assert world.write(links.items_of, 2) == [one, other]


def test_a_group_is_told_only_the_names_that_it_has_used(world):
    world.say("I met Anna Smirnova.")
    world.say("I met Anna.", audience="club")
    (seen,) = world.write(load_entities, [1], "club").values()
    assert (seen.name, seen.aliases) == ("Anna", [])
    assert world.write(load_entities, [1], "choir") == {}


WORDS = ["Anna", "Аней", "A.", "Саша", "Иванова", "Ivanov", "Mr.", "王", "王伟", "Wei", "Inc", "St"]
names = st.lists(st.sampled_from(WORDS) | st.text(min_size=1, max_size=4), min_size=1, max_size=3)
labels = st.builds(
    Label,
    names.map(" ".join),
    st.sampled_from(["person", "unknown", "place"]),
    st.sampled_from(["", "", "sister"]),
)


@settings(max_examples=200)
@given(labels, labels)
def test_any_name_is_itself_and_sameness_goes_both_ways(one, other):
    assert compare(one, one) is Match.SAME
    assert (compare(one, other) is Match.SAME) == (compare(other, one) is Match.SAME)
