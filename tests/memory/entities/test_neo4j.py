import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from helpers import write_history
from hypothesis import given, settings
from hypothesis import strategies as st
from neo4j_server import Line, neo4j_settings
from pydantic import ValidationError

from everthread.config.sections import Neo4jSettings
from everthread.memory.entities import links, neo4j_graph
from everthread.memory.entities.graph import MentionFilter, RecordGraph
from everthread.memory.entities.links import Named
from everthread.memory.entities.neo4j_graph import Neo4jConnection, Neo4jDown, Neo4jGraph
from everthread.memory.health import check_entities
from everthread.record.database import copy_database


@pytest.fixture
def world(new_world):
    return new_world(neo4j_settings())


@pytest.fixture
def line():
    with Line() as relay:
        yield relay
        relay.shutdown()


def cypher(world, query):
    with closing(Neo4jConnection(neo4j_settings())) as server:
        return server.run(query, home=world.entities.graph().home_key)


def assert_mirrors_the_record(world):
    def answers(graph):
        ids = range(1, 50)
        return (
            graph.entities_of(ids),
            graph.newest_items(ids, MentionFilter(), 4),
            graph.causal_links(ids),
        )

    world.catch_up()
    assert not world.entities.is_behind()
    assert isinstance(world.entities.graph(), Neo4jGraph)
    assert answers(world.entities.graph()) == answers(RecordGraph(world.record))


names = st.sampled_from(["Anna", "Аня", "Anna Smirnova", "Anna Petrova", "Bob", "Robert", "Miro"])
changes = st.tuples(st.lists(names, max_size=3), st.sampled_from(["cause", "withdraw", "sync", ""]))


@settings(max_examples=8)
@given(st.lists(changes, min_size=3, max_size=10), st.randoms())
def test_after_any_changes_it_answers_as_the_record_does(new_world, monkeypatch, changes, random):
    world = new_world(neo4j_settings())
    monkeypatch.setattr(neo4j_graph, "_BATCH", 7)
    ids = []
    for named, then in changes:
        ids.append(world.fact("…", *(Named(name, "person") for name in named)))
        if then == "cause":
            world.write(links.add_cause, random.choice(ids), ids[-1])
        elif then == "withdraw":
            world.write(links.withdraw, [ids.pop(random.randrange(len(ids)))])
        elif then == "sync":
            world.catch_up()
    assert_mirrors_the_record(world)


def test_it_holds_no_text(world):
    world.say("I met Anna at Miro.", "Это Аня.", audience="choir")
    everything = "MATCH (n {home: $home})-[r]-() RETURN properties(n), properties(r)"
    values = {value for row in cypher(world, everything) for each in row for value in each.values()}
    texts = {value for value in values if not isinstance(value, int)}
    assert [len(bytes.fromhex(text)) for text in texts] == [8, 8]


@pytest.mark.parametrize("outage", ["cut", "frozen"])
def test_an_outage_fails_the_arm_and_nothing_else_and_then_it_catches_up(
    new_world, line, monkeypatch, caplog, outage
):
    monkeypatch.setattr(neo4j_graph, "CONNECT_SECONDS", 1.0)
    monkeypatch.setattr(neo4j_graph, "RETRY_SECONDS", 1.0)
    world = new_world(neo4j_settings(uri=line.uri))
    world.say("I met Anna.")
    line.state = outage
    time.sleep(neo4j_graph.IDLE_SECONDS)
    with pytest.raises(Neo4jDown, match=line.uri):
        world.entities.graph()
    world.say("I met Tom.")
    assert world.groups() == [["Anna"], ["Tom"]]
    assert "will catch up" in caplog.text
    line.state = "up"
    time.sleep(neo4j_graph.RETRY_SECONDS)
    assert world.entities.is_behind()
    assert_mirrors_the_record(world)


def test_the_record_answers_while_it_lags(world):
    world.say("I met Anna.")
    fact = world.fact("…", Named("Tom", "person"))
    assert world.entities.graph().entities_of([fact]) == {fact: [2]}


def test_a_clone_shares_the_server_and_nothing_else(world, new_world, tmp_path):
    world.say("I met Anna.")
    (tmp_path / "clone").mkdir()
    copy_database(world.home.record, tmp_path / "clone" / "record.db")
    clone = new_world(neo4j_settings(), tmp_path / "clone")
    world.say("I met Tom.")
    clone.say("I met Anna.", "I met Liz.")
    assert isinstance(world.entities.graph(), Neo4jGraph)
    assert_mirrors_the_record(clone)
    clone.entities.drop_projection()
    assert isinstance(world.entities.graph(), Neo4jGraph)
    assert_mirrors_the_record(world)


def test_a_restored_backup_replaces_what_came_after_it(world, tmp_path):
    world.say("I met Anna.")
    copy_database(world.home.record, tmp_path / "backup.db")
    world.say("I met Tom.")
    copy_database(tmp_path / "backup.db", world.home.record)
    world.say("I met Anna.", "I met Liz and Bob.")
    assert_mirrors_the_record(world)


def test_an_emptied_server_heals_and_a_damaged_one_is_rebuilt(world):
    world.say("I met Anna at Miro.")
    cypher(world, "MATCH (n {home: $home}) DETACH DELETE n")
    assert check_entities(world.home, neo4j_settings()).status == "note"
    assert_mirrors_the_record(world)
    cypher(world, "MATCH (:EverthreadItem {home: $home})-[r]->() DELETE r")
    world.entities.rebuild()
    assert_mirrors_the_record(world)
    assert check_entities(world.home, neo4j_settings()).status == "ok"


def test_two_writers_take_turns(world, new_world, monkeypatch):
    monkeypatch.setattr(neo4j_graph, "_BATCH", 5)
    world.add(*["Anna met Tom."] * 40)
    both = [world, new_world(neo4j_settings(), world.home.root)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda each: each.catch_up(), both))
    assert cypher(world, "MATCH (:EverthreadItem {home: $home})-[r]->() RETURN count(r)") == [[80]]


def test_doctor_names_a_wrong_user_without_the_password(world):
    found = check_entities(world.home, neo4j_settings(user="nobody", password="hunter22"))
    assert (found.status, "hunter22" in found.detail) == ("fault", False)
    assert "user or password" in found.detail


@pytest.mark.parametrize("uri", ["http://localhost:7474", "localhost", "bolt://me:pw@localhost"])
def test_an_address_that_cannot_work_is_refused(uri):
    with pytest.raises(ValidationError, match="uri"):
        Neo4jSettings(uri=uri)


def test_the_driver_is_not_imported_until_it_is_needed():
    code = "import sys, everthread.memory.entities.entities; sys.exit('neo4j' in sys.modules)"
    assert subprocess.run([sys.executable, "-P", "-c", code]).returncode == 0


def test_recall_goes_on_without_neo4j_and_says_so(open_agent, line, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(neo4j_graph, "RETRY_SECONDS", 0)
    password = neo4j_settings().password.get_secret_value()
    recall = {"recall__arms": ["semantic", "entities"], "recall__effort": "fast"}
    memory = open_agent(neo4j__uri=line.uri, neo4j__password=password, **recall).memory
    memory.import_file(write_history(tmp_path / "chat.jsonl", "Вчера видел Аню."))
    assert isinstance(memory.entities.graph(), Neo4jGraph)
    assert "entities" in memory.recall("How is Anna?", limit=1)[0].arms
    line.state = "cut"
    assert "entities" not in memory.recall("How is Anna?", limit=1)[0].arms
    assert f"Neo4j at {line.uri} cannot be used" in caplog.text
    line.state = "up"
    memory.entities.drop_projection()
