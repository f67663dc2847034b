"""The contract that both back ends keep."""

from everthread.memory.entities import links
from everthread.memory.entities.graph import MentionFilter, RecordGraph


def graph_of(world):
    world.catch_up()
    return world.entities.graph()


def test_each_back_end_answers_for_itself(either_world, request):
    either_world.say("I met Anna.")
    embedded = isinstance(graph_of(either_world), RecordGraph)
    assert embedded == (request.node.callspec.id == "record")


def test_items_and_entities_find_each_other_through_merges_and_splits(either_world):
    world = either_world
    one, two, three, _ = world.say("Anna met Tom.", "Это Аня.", "Anna is Аня.", "nobody")
    anna, tom = (world.entities.get(name).id for name in ("Anna", "Tom"))
    assert graph_of(world).entities_of([one, three, _]) == {one: [anna, tom], three: [anna]}
    assert graph_of(world).newest_items([anna, 99], MentionFilter(), 9) == {anna: [three, two, one]}
    _, anya = world.entities.split("Anna", ["Аня"])
    assert graph_of(world).newest_items([anna, anya.id], MentionFilter(), 9) == {
        anna: [three, one],
        anya.id: [three, two],
    }


def test_the_window_is_applied_before_the_limit(either_world):
    world = either_world
    (public,) = world.say("Anna sings.", audience="choir")
    ids = world.say(*["Anna rests."] * 5)
    newest = graph_of(world).newest_items
    assert newest([1], MentionFilter(), 2) == {1: [ids[4], ids[3]]}
    assert newest([1], MentionFilter("choir"), 2) == {1: [public]}
    assert newest([1], MentionFilter("club"), 2) == {}
    assert newest([1], MentionFilter(since=world.day(2), until=world.day(3)), 9) == {
        1: [ids[2], ids[1]]
    }


def test_causes_are_found_from_both_ends_until_one_is_withdrawn(either_world):
    world = either_world
    rain, flood, move = world.say("it rained", "Anna was flooded", "so she moved")
    for link in [(rain, flood), (flood, move), (flood, move), (move, move)]:
        world.write(links.add_cause, *link)
    assert graph_of(world).causal_links([flood]) == [(rain, flood), (flood, move)]
    world.write(links.withdraw, [flood])
    graph = graph_of(world)
    assert (graph.causal_links([rain, move]), graph.entities_of([flood])) == ([], {})
    assert graph.newest_items([1], MentionFilter(), 9) == {}


def test_a_tie_counts_sources_and_neither_repeats_nor_the_assistant(either_world):
    world = either_world
    said = world.say(*["I saw Anna at Miro."] * 3)
    replies = [f"Reply {number}: Anna is at Miro." for number in range(50)]
    world.say(*replies, role="assistant", origin="agent")
    world.say("Anna works at Miro.", "Anna likes Miro.", kind="fact", derived_from=said[:1])
    assert [tie.strength for tie in world.entities.overview("Anna").ties] == [1]
    world.say("Anna got a raise at Miro.")
    assert [tie.strength for tie in world.entities.overview("Anna").ties] == [2]
