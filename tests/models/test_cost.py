"""What is marked for the provider's cache, and what the owner is told that it cost."""

import time

import pytest
from scripted import Say
from toolkit import call

CACHING = ["messages", "responses", "chat-openrouter", "chat-openai"]


@pytest.mark.parametrize("name", CACHING)
def test_each_request_pays_only_for_what_is_new(name, start, talk_to):
    agent = talk_to(server := start(name))
    for number in range(3):
        agent.ask(f"Part {number}. " + "word " * 600)
    server.will(*(call("memory_recall", query=f"part {n}") for n in range(3)), "Done.")
    agent.ask("Search")
    *_, first, second, third, fourth = (each.usage for each in server.asked())
    assert first.fresh < 300 and sum(first.written.values()) < 1_000 < first.read
    assert fourth.read > third.read > second.read and fourth.fresh < 50
    assert server.refusals == []


@pytest.mark.parametrize(("lifetime", "is_warm"), [("long", True), ("short", False)])
@pytest.mark.parametrize("name", ["messages", "responses"])
def test_the_cache_outlasts_a_pause_unless_told_not_to(name, lifetime, is_warm, start, talk_to):
    agent = talk_to(server := start(name), cache_lifetime=lifetime)
    agent.ask("One")
    server.clock = lambda: time.time() + 45 * 60
    agent.ask("Two")
    assert bool(server.asked()[-1].usage.read) == is_warm


@pytest.mark.parametrize("name", ["messages", "responses"])
def test_usage_and_trace_show_what_the_provider_billed(name, start, talk_to, cli):
    agent = talk_to(server := start(name))
    server.will("One.", call("memory_recall", query="x"), "Two.")
    agent.ask("Hello"), agent.ask("Again")
    billed = [each.usage.dollars for each in server.asked()]
    assert cli("usage", "--json").json[0]["cost"] == pytest.approx(sum(billed))
    traced = [each["usage"]["cost"] for each in cli("trace", "--json").json["requests"]]
    assert traced == pytest.approx(billed[1:])
    assert f"${sum(billed):.4f}" in cli("usage").out and "It cost $0.00" in cli("trace").out


def test_the_owners_own_prices_count_and_an_unknown_one_is_not_called_free(model, open_agent, cli):
    counts = {"prompt_tokens": 1_000_000, "completion_tokens": 100_000}
    model.default["chat"] = Say(
        "Hi.", usage={**counts, "prompt_tokens_details": {"cached_tokens": 500_000}}
    )
    open_agent(recall__enabled=False).ask("One")
    assert cli("usage", "--json").json[0]["cost"] is None
    assert "No prices are known for scripted" in cli("usage").out
    open_agent(model__prices={"input": 2, "output": 10, "cache_read": 0.2}).ask("Two")
    assert cli("usage", "--json").json[0]["cost"] == pytest.approx(2.1)


def test_a_long_paste_is_read_whole_though_the_window_is_small(model, open_agent):
    open_agent(recall__enabled=False).ask("word " * 7_000 + "the middle " + "word " * 7_000)
    assert "the middle" in model.prompt
