import shutil

import pytest
from helpers import ROOT

from everthread.agent import EverthreadError
from everthread.config.loading import load_settings
from everthread.config.paths import Home
from everthread.graphs.turn import build_turn


@pytest.fixture(autouse=True)
def plugins(home, model):
    (home / "plugins").mkdir(parents=True)
    shutil.copy(ROOT / "tests/graphs/own_parts.py", home / "plugins")


def test_the_standard_turn_is_five_nodes_with_two_subgraphs(home):
    graph = build_turn(load_settings(Home(home))).compile()
    assert list(graph.nodes)[1:] == [
        "recall",
        "compress",
        "personality_inject",
        "act",
        "post_process",
    ]
    edges = {(edge.source, edge.target) for edge in graph.get_graph(xray=True).edges}
    assert {
        ("recall:plan", f"recall:{arm}") for arm in ("semantic", "keyword", "temporal")
    } <= edges
    assert {("act:model", "act:tools"), ("act:tools", "act:model")} <= edges


def test_a_topology_is_found_by_entry_point(open_agent, model, home):
    (info := home / "plugins" / "own-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: own\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[everthread.topologies]\nrainy = own_parts:with_weather\n"
    )
    open_agent(topology="rainy").ask("Hi")
    assert "It is raining." in model.prompt


def test_replacing_act_replaces_the_reply_and_the_rest_of_the_turn_stays(open_agent, model):
    agent = open_agent(nodes={"act": "own_parts:parrot"}, recall__enabled=False)
    assert agent.ask("hi").text == "HI"
    assert [each.text for each in agent.threads.history()] == ["hi", "HI"]
    assert model.asked() == [] and "idle" in queued(agent)


def queued(agent):
    return {job.kind for job in agent.memory.jobs.all()}


@pytest.mark.parametrize("is_replaced", [False, True])
def test_replacing_post_process_replaces_all_that_follows_a_turn(
    open_agent, monkeypatch, is_replaced
):
    nodes = {"post_process": "own_parts:idle"} if is_replaced else {}
    agent = open_agent(nodes=nodes, recall__enabled=False, memory__extract_every_tokens=100)
    indexed, told = [], []
    monkeypatch.setattr(agent.memory.upkeep, "index_soon", indexed.extend)
    monkeypatch.setattr(agent.shelf, "after_turn", told.append)

    assert agent.ask("Anna works at Miro. " * 50).text == "Noted."

    work = (queued(agent) & {"idle", "extract"}, len(indexed), [run.status for run in told])
    assert work == ((set(), 0, []) if is_replaced else ({"idle", "extract"}, 2, ["done"]))


def test_the_message_of_a_failed_turn_is_still_mined(open_agent):
    agent = open_agent(nodes={"act": "own_parts:broken"}, recall__enabled=False)
    with pytest.raises(EverthreadError):
        agent.ask("Anna works at Miro")
    assert "idle" in queued(agent)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"topology": "standrad"}, "Choose standard, on-demand, window"),
        ({"topology": "own_parts:absent"}, "could not be loaded"),
        ({"nodes": {"akt": "own_parts:parrot"}}, "has no node 'akt'"),
        ({"nodes": {"compress": "own_parts:broken"}}, "ValueError: oops.*message is saved"),
        ({"nodes": {"act": "own_parts:weather"}}, "gave no reply"),
    ],
)
def test_a_faulty_part_is_one_clear_error(open_agent, settings, message):
    with pytest.raises(EverthreadError, match=message):
        open_agent(**settings).ask("Hi")


def test_an_own_arm_joins_recall(open_agent):
    agent = open_agent(recall__arms=["keyword", "own_parts:oldest"])
    agent.ask("The very first words", "old")
    assert agent.ask("Unrelated").text == "Noted."
    assert agent.memory.recall("Unrelated", limit=9)
    hits = {hit.text: hit.arms for hit in agent.memory.recall("zebra", limit=9)}
    assert hits["The very first words"] == {"own_parts:oldest": 1}


def test_the_compressor_and_the_observer_can_be_replaced(open_agent, model):
    agent = open_agent(
        recall__enabled=False,
        memory__compress_after_tokens=100,
        memory__compressor="own_parts:last_message_only",
        memory__observer="own_parts:first_words",
    )
    for number in range(2):
        agent.ask(f"Message {number} " + "on and on " * 25)
    agent.work()
    assert len(model.asked()[-1]["messages"]) == 2
    assert agent.memory.observations()[0].item.text == "Began with Message 0"


@pytest.mark.parametrize(
    "off",
    [{"memory__compressor": "off"}, {"memory__observer": "off"}, {"topology": "window"}],
    ids=str,
)
def test_layers_can_be_switched_off(open_agent, model, off):
    agent = open_agent(
        recall__enabled=False, memory__personalities=False, memory__compress_after_tokens=200, **off
    )
    for number in range(5):
        agent.ask(f"Message {number} " + "on and on " * 25)
        agent.work()
    assert model.asked("observe") == []
    assert not any(
        word in str(model.asked()[-1]) for word in ("Message 0", "personality", "memory_recall")
    )
