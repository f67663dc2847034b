from datetime import UTC, datetime

import pytest


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__effort="fast")


def test_the_topology_is_drawn_with_its_subgraphs(agent):
    nodes = agent.inspection.topology().nodes
    assert nodes["compress"] is None and {"keyword", "rerank"} <= set(nodes["recall"].nodes)
    loop = {(edge.source, edge.target) for edge in nodes["act"].edges}
    assert loop >= {("model", "tools"), ("tools", "model")}


def test_a_turn_shows_its_checkpoints_and_the_recall_that_it_made(agent):
    fact = agent.memory.remember("The locker code is 4417.")
    reply = agent.ask("What is the locker code?")
    steps = agent.inspection.checkpoints(reply.message_id)
    order = [(each.graph, *each.before) for each in steps]
    assert order.index(("recall", "fuse")) < order.index(("act", "model")) < order.index(("",))
    assert steps[-1].state["head"] == int(reply.id)
    (found,) = agent.inspection.recall_of_turn(reply.message_id)
    assert (found.hit.id, found.arms["keyword"], found.final, found.in_prompt) == (
        fact.id,
        1,
        1,
        True,
    )
    staged = [each.hit.id for each in agent.inspection.recall("locker code") if each.in_prompt]
    assert staged == [hit.id for hit in agent.memory.recall("locker code")]


def test_facts_as_of_a_day_are_those_that_held_then(agent):
    march, april, june = (datetime(2024, month, 1, tzinfo=UTC) for month in (3, 4, 6))
    old = agent.memory.remember("I work at Acme.", march)
    new = agent.memory.remember("I work at Globex.", june, replaces=old.id)
    held = [[hit.id for hit in agent.memory.browse.facts(as_of=day).rows] for day in (april, june)]
    assert held == [[old.id], [new.id]]
