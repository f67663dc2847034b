import json
from datetime import date

import pytest
from helpers import files_holding, write_history
from hypothesis import given
from hypothesis import strategies as st
from shelf_purposes import said_in
from shelving import HEATING, episode

from everthread.features.shelf.topics.segments import Topic, place

PUMP = ["Which heat pump suits the cottage?", "The Vaillant is too loud", "Order the Daikin"]
TRIP = ["Now plan the trip to Lisbon", "Book the hotel Quokkaberg"]


def topic(quote, title, summary, **more):
    return {"quote": quote, "title": title, "summary": summary, **more}


def topics(*found):
    return json.dumps({"topics": found})


TWO = topics(
    topic("Which heat pump", "Heating", "The owner chose the Daikin.", start=0, worth_keeping=True),
    topic("Now plan the trip", "Holiday", "A trip to Lisbon.", start=3, keywords=["travel"]),
)


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__effort="fast", shelf__quiet_seconds=1e-6)


def talk(agent, texts):
    replies = [agent.ask(text) for text in texts]
    agent.work()
    return replies


def slices(agent):
    found = {t.id: t for period in agent.shelf.timeline()[::-1] for t in period.topics}
    return list(found.values())


def test_a_closed_topic_is_drafted_and_the_open_one_is_joined(agent, model):
    model.will(TWO, purpose="slice")
    model.will(f"```markdown\n{episode(**HEATING)}\n```", purpose="episode")
    replies = talk(agent, PUMP + TRIP)
    heating, holiday = slices(agent)
    assert (heating.closed, holiday.closed) == (True, False)
    assert (heating.last_message, holiday.first_message) == (
        int(replies[2].id),
        int(replies[3].message_id),
    )
    assert [draft.title for draft in agent.shelf.drafts()] == [HEATING["title"]]
    hit = agent.memory.recall("holiday travel")[0]
    assert (hit.id, hit.kind) == (str(holiday.id), "observation")

    model.will(topics(topic("", "Lisbon", "Lisbon, by train.", continues=True)), purpose="slice")
    replies = talk(agent, ["Go by train", "A sleeper", "In May", "For a week"])
    _, joined = slices(agent)
    assert (joined.id, joined.title, joined.last_message) == (
        holiday.id,
        "Lisbon",
        int(replies[-1].id),
    )
    calls = len(model.requests)
    agent.work()
    assert len(model.requests) == calls


def test_a_few_turns_cost_no_call_and_a_bad_answer_stores_nothing(agent, model):
    talk(agent, PUMP)
    assert model.asked("slice") == []
    model.default["slice"] = topics(topic("x", "Zebras", "Zebras graze."))
    talk(agent, TRIP)
    assert slices(agent) == []
    model.will(TWO, purpose="slice")
    agent.memory.jobs.retry_now()
    agent.work()
    assert len(slices(agent)) == 2


def test_a_forgotten_message_takes_its_slice_and_the_rest_is_sliced_again(agent, model, home):
    loud = topic("Which heat", "Heating", "The Vaillant is loud.")
    model.will(topics(loud, topic("Now plan", "Holiday", "To Lisbon.")), purpose="slice")
    talk(agent, PUMP + TRIP)
    agent.forget(agent.preview_forgetting(matching="Vaillant"))
    assert files_holding(home, "Vaillant") == []
    agent.work()
    assert [(each.title, each.closed) for each in slices(agent)] == [
        (PUMP[0], True),
        ("Holiday", False),
    ]


def test_a_long_import_is_sliced_only_on_request(agent, model, cli, tmp_path):
    days = (
        {"text": f"Note {n}", "time": f"2024-03-{1 + n // 50:02}T09:00:00Z"} for n in range(600)
    )
    agent.memory.import_file(write_history(tmp_path / "main.jsonl", *days))
    talk(agent, ["Hello again"])
    talk(agent, PUMP + TRIP)
    assert sum(len(said_in(request)) for request in model.asked("slice")) < 120
    span = ("--since", "2024-03-01", "--until", "2024-03-31")
    weeks = cli("timeline", "--weeks", "--catch-up", *span, "--json").json
    assert [(week["start"], week["messages"]) for week in weeks] == [
        ("2024-03-11", 100),
        ("2024-03-04", 350),
        ("2024-02-26", 150),
    ]
    assert sum(len(said_in(request)) for request in model.asked("slice")) == 612
    assert "Note 0" in cli("timeline", *span).out
    assert agent.shelf.timeline(until=date(2025, 1, 1))[0].start == date(2024, 3, 12)


def test_an_episode_is_drafted_on_request(agent, model, cli):
    talk(agent, PUMP)
    model.will(episode(digest="pump " * 121), episode(**HEATING), purpose="episode")
    assert "121 words" in cli("shelf", "draft").err
    draft = cli("shelf", "draft", "--shelf", "cottage", "--json").json
    assert cli("shelf", "confirm", draft["id"], "--json").json["shelf"] == "cottage"


class Message:
    def __init__(self, text):
        self.text = text


@given(st.lists(st.tuples(st.integers(-5, 30), st.integers(0, 15)), min_size=1, max_size=8))
def test_cuts_follow_the_quotes_whatever_the_numbers_say(claims):
    messages = [Message(f"subject{n} comes up") for n in range(12)]
    claimed = [
        Topic(title="T", summary="subject1", start=start, quote=f"subject{quoted}")
        for start, quoted in claims
    ]
    cuts = place(claimed, messages)
    assert [each for cut in cuts for each in cut.messages] == messages
    for cut in cuts[1:]:
        assert cut.messages[0].text.startswith(f"{cut.topic.quote} ")


def test_a_topic_and_its_episode_need_share_no_word_with_the_messages(agent, model):
    heating = topic("Which heat pump", "Отопление", "Выбран насос.", worth_keeping=True)
    model.will(topics(heating, topic("Now plan", "Отпуск", "Поездка.")), purpose="slice")
    model.will(episode(title="Отопление", digest="Выбран насос."), purpose="episode")
    talk(agent, PUMP + TRIP)
    assert [each.title for each in slices(agent)] == ["Отопление", "Отпуск"]
    assert [draft.title for draft in agent.shelf.drafts()] == ["Отопление"]
