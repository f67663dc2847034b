from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from everthread.memory.entities import links
from everthread.memory.entities.links import Named
from everthread.memory.entities.scanning import find_names


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Hey Mel! On Monday I saw Dr. Patel at Miro's office.", ["Mel", "Dr. Patel", "Miro"]),
        ("Priya Raman called. Visited New York. Nice weather.", ["Priya Raman", "New York"]),
        ("Anna left. Will you stay? Don't. I'm OK.", ["Anna"]),
        ("Вчера был с Аней в Москве. Потом спал.", ["Аней", "Москве"]),
        ("我和王伟一起用Python写代码，小李说这个方法很好", ["Python", "王伟", "小李"]),
        ("See https://x.example/Foo and `Bar` in ```\nclass Baz\n```", []),
        ("WHY IS THIS THING SO SLOW", []),
    ],
)
def test_names_are_told_from_ordinary_words(text, names):
    assert [each.name for each in find_names(text) if each.sure] == names


@given(st.text(st.sampled_from("AaЯя王和说 .'’-,\n`1") | st.characters(), max_size=60))
def test_a_name_is_always_a_piece_of_its_text(text):
    assert all(each.name in text for each in find_names(text) if each.sure)


def test_an_article_that_opens_a_sentence_is_no_name_in_any_language():
    found = find_names("El cumpleaños de Chloé es hoy. Le chat dort. Mia lacht.")

    assert [each.name for each in found] == ["Chloé", "Mia"]


def test_speakers_become_entities_but_roles_do_not(world):
    for speaker in ("user", "assistant", "caroline"):
        world.say("hello", speaker=speaker)
    assert [(each.name, each.type) for each in world.entities.all()] == [("caroline", "person")]


def test_a_known_name_is_found_where_an_unknown_one_would_not_be(world):
    world.say("Globex is hiring.", "met anna", "莫斯科很冷")
    assert world.groups() == []
    world.say("I work at Globex with Anna.")
    world.fact("…", Named("莫斯科", "place"))
    ids = world.say("Globex is hiring.", "met anna", "莫斯科很冷")
    assert sorted(world.write(links.entities_of, ids)) == ids


def test_scanning_leaves_a_fact_with_the_anna_that_extraction_chose(world):
    world.say("I met Anna Petrova and Anna Smirnova.")
    fact = world.fact("Anna works at Miro.", Named("Anna Smirnova", "person"))
    world.catch_up()
    expected = [world.entities.get(name).id for name in ("Anna Smirnova", "Miro")]
    assert world.write(links.entities_of, [fact]) == {fact: expected}


def test_two_that_catch_up_at_once_scan_each_item_once(world, new_world):
    ids = world.add(*(f"Note {number} is about Anna." for number in range(700)))
    other = new_world(root=world.home.root)
    assert world.entities.is_behind()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda each: each.catch_up(), [world, other]))
    assert world.write(links.items_of, world.entities.get("Anna").id) == ids
    assert not other.entities.is_behind()
