"""All that runs unattended shares one daily budget, and what meets it loses nothing."""

import base64
import io
import re
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from helpers import eventually, mine, write_history
from PIL import Image
from scripted import Say, finds, text_of
from serving import serving
from toolkit import attended, call, results
from websites import Site

from everthread.agent import EverthreadError, Incoming, Terms

TEA = ("I like tea", "The owner likes tea.")
MINUTE = timedelta(minutes=1)


@pytest.fixture(autouse=True)
def _noon(configure):
    configure(recall__enabled=False)
    with time_machine.travel(datetime.now(UTC).replace(hour=12)):
        yield


def costing(answer, tokens, cached=0):
    say = Say(answer) if isinstance(answer, str) else answer
    say.usage = {"prompt_tokens": tokens, "completion_tokens": 0, "total_tokens": tokens}
    say.usage["prompt_tokens_details"] = {"cached_tokens": cached}
    return say


def tomorrow():
    return time_machine.travel(datetime.now(UTC) + timedelta(days=1))


def notices(agent):
    return [each for each in agent.threads.replies_after(0) if "used up" in each.text]


def run_minutes(agent, minutes):
    start = datetime.now(UTC)
    for minute in range(1, minutes + 1):
        agent.schedules.run_due(start + minute * MINUTE + timedelta(seconds=1))


def step(number: int) -> str:
    """Do a step."""
    return f"step {number}"


def done(request):
    cited = re.findall(r"^\[#(\d+)\] <outside", text_of(request), re.M)[-1:]
    return call("task_control", status="done", summary="All built.", evidence=cited)


def test_a_job_every_minute_stops_at_its_share_and_all_else_goes_on(agent, model, cli):
    model.default |= {"chat": costing("Checked.", 250_000), "extract": finds(TEA)}
    agent.schedules.add("Check", every="1m", job=True)
    agent.schedules.add("Stretch", at="in 8m")
    run_minutes(agent, 9)
    assert len(model.asked()) == 4
    outcomes = [each.outcome for each in reversed(agent.schedules.log())]
    assert [each for each in outcomes if each != "sent"] == [
        *["done"] * 4,
        "waiting",
        *["skipped"] * 4,
    ]
    assert agent.threads.history()[-1].text == "Reminder: Stretch"
    (notice,) = notices(agent)
    assert (notice.channel, "scheduled jobs" in notice.text) == ("owner", True)
    assert agent.ask(TEA[0]).text == "Checked."
    assert mine(agent) == [TEA[1]]
    assert "scheduled jobs (1,000,000 tokens) is used up" in cli("doctor").out
    assert cli("budget", "--json").json["shares"]["jobs"]["tokens"] == 1_000_000
    assert {row["purpose"]: row["calls"] for row in cli("usage", "--json").json}["job"] == 4
    with tomorrow():
        before = len(model.asked())
        agent.work()
        assert (len(model.asked()) - before, agent.runs.all(active=True)) == (1, [])
        assert agent.threads.history()[-1].text.endswith("Checked.")
        assert (agent.background.budget().reached, agent.confirmations()) == (None, [])


def test_money_stops_work_that_tokens_would_not(model, open_agent):
    agent = open_agent(model__prices={"input": 100, "output": 100})
    model.default["chat"] = costing("Checked.", 20_000)
    agent.schedules.add("Check", every="1m", job=True)
    run_minutes(agent, 4)
    assert len(model.asked()) == 2
    assert "($3.33)" in notices(agent)[0].text


@pytest.mark.parametrize("way", ["python", "command", "request", "setting"])
def test_a_task_waits_at_the_budget_and_goes_on_from_its_step(model, open_agent, cli, way):
    agent, steps = open_agent(budget__tokens_per_day=100_000), []

    def step(number: int) -> str:
        """Do a step."""
        steps.append(number)
        return "Stepped."

    agent.add_tool(step, "read")
    model.will(call("task_start", task="Build the boat"), "Started.")
    model.will(costing(call("step", number=1), 95_000), done)
    agent.ask(attended("Build a boat"))
    agent.work()
    agent.work()
    assert ([run.status for run in agent.runs.all(active=True)], len(notices(agent))) == (
        ["waiting"],
        1,
    )
    if way == "python":
        agent.background.allow_more()
    elif way == "command":
        assert "of 200,000 tokens" in cli("budget", "--more").out
    elif way == "request":
        (request,) = agent.confirmations()
        agent.resolve(request.key, accept=True)
    else:
        agent.close()
        agent = open_agent(budget__tokens_per_day=500_000)
    agent.work()
    assert agent.threads.history()[-1].text.endswith("All built.")
    assert (steps, agent.confirmations()) == ([1], [])


def test_long_work_that_the_owner_starts_waits_too_and_says_so(model, open_agent):
    agent = open_agent(budget__tokens_per_day=100_000)
    agent.add_tool(step, "read")
    model.will(costing(call("step", number=1), 95_000), done)
    assert agent.ask(attended("Build it", topology="work")).text == "I will go on at 00:00."
    with tomorrow():
        agent.work()
    assert agent.threads.history()[-1].text == "All built."


@pytest.mark.slow
def test_a_webhook_waits_for_the_budget_and_is_answered_the_next_day(model, open_agent):
    secret = "a-long-secret-of-the-hook"
    agent = open_agent(budget__tokens_per_day=100_000, webhook__secret=secret)
    as_hook = {"Authorization": f"Bearer {secret}"}
    model.will(costing("Seen.", 40_000), "The door is open.")
    with serving(agent) as served:
        for number, text in enumerate(("It rang", "It opened"), 1):
            assert served.client.post("/webhook", content=text, headers=as_hook).is_success
            eventually(lambda n=number: sum(r.status != "running" for r in agent.runs.all()) == n)
    assert (len(model.asked()), len(notices(agent))) == (1, 1)
    with tomorrow():
        agent.work()
    assert agent.threads.replies_after(0)[-1].text.endswith("The door is open.")


def test_subagents_side_by_side_cannot_all_slip_in(model, open_agent):
    agent = open_agent(budget__tokens_per_day=12_000)
    tasks = [("spawn_subagent", {"task": f"Part {n}. " + "Long. " * 2_000}) for n in range(6)]
    model.will(Say(calls=tasks))
    events = list(agent.stream(attended("Split it up")))
    refused = sum("used up" in each for each in results(events))
    assert 0 < refused < 6 and events[-1].reply.text == "Noted."
    assert agent.background.budget().spent.tokens <= 12_000
    assert (len(notices(agent)), agent.runs.all(active=True)) == (1, [])


def test_images_are_counted_and_capped(model, open_agent, cli):
    Image.new("RGB", (8, 8)).save(png := io.BytesIO(), "PNG")
    made = {"data": [{"b64_json": base64.b64encode(png.getvalue()).decode()}]}
    with Site() as site:
        site.pages["/images/generations"] = made | {
            "usage": {"input_tokens": 9, "output_tokens": 1_000}
        }
        agent = open_agent(images={"name": "brush", "base_url": site.url})
        model.will(Say(calls=[("image_create", {"prompt": f"cat {n}"}) for n in range(15)]))
        reply = agent.ask(attended("Paint cats"))
        assert len(site.visits) == len(reply.files) == 10
    (row,) = (each for each in cli("usage", "--json").json if each["purpose"] == "images")
    assert (row["model"], row["calls"], row["output_tokens"]) == ("brush", 10, 10_000)
    assert "10 images" in notices(agent)[0].text


def test_forks_share_the_budget_and_cannot_raise_it(model, open_agent):
    owner = open_agent(budget__tokens_per_day=90_000)
    owner.fork("twin").config.write_text("[budget]\ntokens_per_day = 9000000\n")
    twin = open_agent(agent="twin")
    model.default["chat"] = costing("Checked.", 30_000)
    for each in (owner, twin):
        each.schedules.add("Check", every="1m", job=True)
    for each in (twin, owner, twin):
        run_minutes(each, 2)
    assert (len(model.asked()), len(notices(owner) + notices(twin))) == (1, 1)
    twin.background.allow_more()
    assert owner.background.budget().allowed.tokens == 180_000


def test_an_import_at_its_share_leaves_room_for_a_coding_task_and_todays_talk(
    agent, model, tmp_path
):
    model.default["extract"] = costing('{"facts": []}', 250_000)
    lines = ({"text": f"I said thing {n}", "thread": f"t{n}"} for n in range(9))
    agent.memory.import_files([write_history(tmp_path / "old.jsonl", *lines)], extract=True)
    agent.work()
    assert len(model.asked("extract")) == 4 and agent.background.status().is_behind
    agent.add_tool(step, "read")
    model.will(call("task_start", task="Build the site"), "Started.")
    # Six rounds stand for sixty of 25,000 tokens, from a provider that caches nothing.
    model.will(*(costing(call("step", number=n), 250_000) for n in range(6)), done)
    agent.ask(attended(f"{TEA[0]}. Build a site"))
    model.default["extract"] = finds(TEA)
    agent.work()
    assert mine(agent) == [TEA[1]]
    assert agent.threads.history()[-1].text.endswith("All built.")
    assert notices(agent) == []


def test_others_in_a_group_are_counted_and_the_owner_is_never_held_up(model, open_agent):
    agent = open_agent(budget__tokens_per_day=0)
    with pytest.raises(EverthreadError, match="used up"):
        agent.ask(Incoming("Hello", terms=Terms(driver="other"), speaker="Bo"), "club")
    assert (model.asked(), agent.runs.all(active=True)) == ([], [])
    assert agent.ask("Hello").text == "Noted."


def test_cached_input_counts_for_a_tenth(agent, model):
    model.will(costing("Checked.", 50_000, cached=40_000))
    agent.schedules.add("Check", every="1m", job=True)
    run_minutes(agent, 1)
    assert agent.background.budget().spent.tokens == 14_000


def test_raising_the_memory_setting_alone_still_speeds_mining_up(model, open_agent, tmp_path):
    agent = open_agent(memory__background_tokens_per_day=10**9)
    model.default["extract"] = costing('{"facts": []}', 5_000_000)
    lines = ({"text": f"I said thing {n}", "thread": f"t{n}"} for n in range(3))
    agent.memory.import_files([write_history(tmp_path / "old.jsonl", *lines)], wait=False)
    agent.work()
    assert len(model.asked("extract")) == 3
