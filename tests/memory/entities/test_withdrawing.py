from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import select

from everthread.memory.entities import links, tables
from everthread.memory.entities.links import Named
from everthread.memory.entities.scanning import rescan

TABLES = [tables.labels, tables.label_keys, tables.mentions, tables.pairs, tables.causes]


def stored(world):
    with world.record.read() as db:
        return [row for table in TABLES for row in db.execute(select(table))]


def test_a_name_alias_or_qualifier_goes_with_the_last_item_that_supports_it(world):
    kept = world.say("I met Anna.")
    named = Named("Anna Zorblat", "person", ["Quuxie"], "my parole officer")
    secrets = [world.fact("one", named), world.fact("two", named)]
    world.write(links.add_cause, secrets[0], kept[0])
    world.catch_up()
    world.write(links.withdraw, secrets[:1])
    assert world.entities.get("Quuxie").qualifier == "my parole officer"
    world.write(links.withdraw, secrets[1:])
    assert world.groups() == [["Anna"]]
    left = repr(stored(world)).lower()
    assert [word for word in ("zorblat", "zrblt", "quuxie", "parole") if word in left] == []
    assert world.write(links.causal_neighbours, kept) == []


def test_names_that_were_joined_through_an_erased_one_stay_joined(world):
    first = world.say("I met Anna.")
    world.say("I met Anya.", "Я видел Анну.")
    world.write(links.withdraw, first)
    assert world.groups() == [["Anya", "Анну"]]


def test_an_item_that_comes_back_is_linked_again(world):
    ids = world.say("I met Anna.")
    world.write(links.withdraw, ids)
    for _ in range(2):
        world.write(rescan, ids)
    assert world.write(links.items_of, world.entities.get("Anna").id) == ids


NAMES = ["Anna", "Аня", "Anna Smirnova", "Anna Petrova", "Саша", "Alexander", "王伟", "Wang Wei"]
any_name = st.sampled_from(NAMES) | st.text(max_size=5)
any_named = st.builds(
    Named,
    any_name,
    st.sampled_from(["person", "", "place"]),
    st.lists(any_name, max_size=2),
    st.sampled_from([None, "sister", "boss"]),
)


@settings(max_examples=30)
@given(st.lists(st.lists(any_named, max_size=3), min_size=1, max_size=5), st.randoms())
def test_withdrawing_everything_in_any_order_leaves_nothing(world, facts, random):
    ids = [world.fact("…", *named) for named in facts]
    random.shuffle(ids)
    while ids:
        world.write(links.withdraw, [ids.pop()])
        mentioned = {key for found in world.write(links.entities_of, ids).values() for key in found}
        assert {each.id for each in world.entities.all()} == mentioned
    assert stored(world) == []
