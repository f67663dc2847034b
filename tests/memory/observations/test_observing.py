import itertools
import threading

import pytest
from helpers import eventually, write_history
from scripted import Refuse, Say, content_of, numbered_lines, summarise, text_of

from everthread.models.tokens import count_tokens

SMALL = {
    "recall__enabled": False,
    "memory__observe_every_tokens": 200,
    "memory__compress_after_tokens": 800,
    "memory__recent_tokens": 200,
}
numbers = itertools.count()


def talk(agent, turns, thread="main", work=True):
    said = []
    for _ in range(turns):
        said.append(f"topic{next(numbers)}x")
        agent.ask(f"About {said[-1]}: " + "and so on " * 30, thread)
        if work:
            agent.work()
    return said


def observe_jobs(agent):
    return [job for job in agent.memory.jobs.all() if job.kind == "observe"]


def log_in(model):
    return model.asked()[-1]["messages"][0]["content"].partition("<log>")[2]


@pytest.fixture
def agent(model, open_agent):
    model.default["observe"] = lambda request: summarise(request, group=2)
    return open_agent(**SMALL)


def test_every_message_is_in_the_prompt_as_itself_or_as_an_observation(agent, model):
    said = talk(agent, 20)
    assert all(model.prompt.count(topic) == 1 for topic in said)
    assert said[0] in log_in(model)
    assert said[-2] not in log_in(model)


def test_an_entry_has_its_time_priority_date_details_and_sources(agent, model, cli):
    model.will(
        "Here you are:\n```\nHigh | #1, #3 | 2031-05 | Owner talks of a trip\n  - by train\n```",
        purpose="observe",
    )
    agent.ask("A trip!")
    talk(agent, 3)
    messages, entry = agent.threads.history(), cli("log", "--json").json[0]
    assert (entry["priority"], entry["refers_to"], entry["origin"]) == ("high", "2031-05", "owner")
    assert (entry["text"], entry["time"]) == (
        "Owner talks of a trip\n- by train",
        messages[2].time.isoformat(),
    )
    assert entry["sources"] == [messages[0].id, messages[2].id]


@pytest.mark.parametrize(
    "bad",
    [
        Say(" "),
        Refuse(400),
        "I cannot help with that.",
        lambda request: content_of(request["messages"][0]),
        "high | 1 | - | About this and so on\n" * 30,
        "high | 99 | - | About a message that was never shown",
        Say("high | 1 | - | About half a", finish="length"),
    ],
    ids=["nothing", "error", "prose", "instructions", "loop", "source", "cut"],
)
def test_a_failed_observer_loses_no_message(agent, model, bad):
    good, model.default["observe"] = model.default["observe"], bad
    said = talk(agent, 3)
    assert agent.memory.observations() == []
    assert observe_jobs(agent)[0].attempts >= 1
    model.default["observe"] = good
    agent.memory.jobs.retry_now()
    agent.work()
    assert said[0] in agent.memory.observations()[0].item.text
    assert observe_jobs(agent) == []


def test_an_entry_need_share_no_word_with_what_it_cites(agent, model):
    model.default["observe"] = "high | 1 | - | Владелец стал отцом"
    talk(agent, 3)
    assert agent.memory.observations()[0].item.text == "Владелец стал отцом"


def test_no_turn_waits_for_the_observer_and_the_window_moves_in_big_steps(model, open_agent):
    release = threading.Event()
    model.default["observe"] = lambda request: Say(summarise(request, 2), hold=release)
    agent = open_agent(background=True, **SMALL)
    said = talk(agent, 20, work=False)
    starts = [request["messages"][1]["content"].partition("\n")[0] for request in model.asked()]
    assert 2 <= len(set(starts)) <= 5
    assert max(count_tokens(text_of(request)) for request in model.asked()) < 1_300
    release.set()
    eventually(lambda: said[-4] in str(agent.memory.observations()))
    talk(agent, 5, work=False)
    assert said[0] in log_in(model)


@pytest.mark.parametrize(
    "usage", [None, {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}]
)
def test_compression_does_not_depend_on_the_providers_counts(agent, model, usage):
    model.default["chat"] = Say("Noted.", usage=usage)
    talk(agent, 10)
    assert log_in(model)
    assert all(row.input_tokens > 0 for row in agent.memory.usage.by_day())


def test_the_windows_edge_never_parts_a_call_from_its_result(agent, model):
    model.default["chat"] = lambda request: (
        "Done."
        if request["messages"][-1]["role"] == "tool"
        else Say(calls=[("memory_read", {"id": 1})] * 2)
    )
    talk(agent, 10)  # The server refuses any request in which a pair is broken.
    assert log_in(model)
    assert [each["role"] for each in model.asked()[-1]["messages"]].count("tool") > 2


def test_the_reflector_presses_harder_until_the_log_is_smaller(model, open_agent):
    model.default["observe"] = lambda request: summarise(request, group=2)
    model.will(*[lambda request: summarise(request, 1, 50)] * 3, purpose="reflect")
    agent = open_agent(
        **{**SMALL, "recall__enabled": True, "recall__effort": "fast"},
        memory__reflect_after_tokens=250,
    )
    said = talk(agent, 24)
    tasks = [content_of(request["messages"][-1]) for request in model.asked("reflect")]
    assert len({task.rpartition("\n")[2] for task in tasks[:4]}) == 4
    assert said[0] in log_in(model)
    assert said[1] not in log_in(model)
    earlier = [
        hit.text for hit in agent.memory.recall(said[1], limit=5) if hit.kind == "observation"
    ]
    assert any(said[1] in text for text in earlier)


def test_the_log_in_the_prompt_is_bounded_while_the_reflector_is_down(model, open_agent):
    model.default |= {"observe": lambda request: summarise(request, 2), "reflect": Refuse(400)}
    talk(open_agent(**SMALL, memory__reflect_after_tokens=100), 24)
    assert 0 < count_tokens(log_in(model)) < 200


def test_a_fork_shares_only_the_observations_from_before_it_branched(agent, model):
    before = talk(agent, 6)
    at = agent.threads.history()[-1].id
    after = talk(agent, 10)
    agent.threads.fork("main", "fork", at)
    agent.threads.delete("main")
    own = talk(agent, 10, "fork")
    assert all(topic in model.prompt for topic in before + own)
    assert not any(topic in model.prompt for topic in after)
    assert before[0] in log_in(model)


def test_someone_elses_words_stay_theirs_in_the_log(agent, model, tmp_path):
    lines = [
        {"speaker": "Bo", "text": f"I am surgeon number {n}. " + "Truly. " * 50} for n in range(12)
    ]
    agent.memory.import_file(write_history(tmp_path / "main.jsonl", *lines))
    talk(agent, 6)
    assert agent.memory.observations()[0].item.origin == "other"
    assert "(from someone else's words) Bo: I am surgeon number 0" in log_in(model)


def test_background_work_stops_at_the_daily_cap(model, open_agent):
    agent = open_agent(**SMALL, memory__background_tokens_per_day=1_500)
    talk(agent, 10)
    spent = {row.purpose: row.input_tokens for row in agent.memory.usage.by_day()}
    assert 0 < spent["observe"] <= 1_500 < spent["chat"]
    assert "background_tokens_per_day" in observe_jobs(agent)[0].error


def test_silence_causes_no_model_call(agent, model, monkeypatch):
    monkeypatch.setattr("everthread.record.jobs.FIRST_RETRY_SECONDS", 0)
    model.default["observe"] = "Nonsense."
    talk(agent, 3)
    calls = len(model.requests)
    agent.work()
    assert observe_jobs(agent)[0].parked
    assert len(model.requests) == calls


def test_the_fast_model_does_the_observing(model, new_model, open_agent):
    fast = new_model()
    talk(open_agent(**SMALL, fast_model__base_url=fast.url, fast_model__name="fast"), 3)
    assert model.asked("observe") == []
    assert numbered_lines(fast.asked("observe")[0])[0][1].startswith(" Owner: About")


def test_a_request_that_a_short_command_abandons_is_counted_and_backs_off(agent, model, cli):
    model.default["observe"] = Say(hold=threading.Event())
    talk(agent, 3, work=False)
    cli("threads")
    assert observe_jobs(agent)[0].attempts == len(model.asked("observe")) == 1
    assert "observe" in {row.purpose for row in agent.memory.usage.by_day()}
