import re
import threading

import pytest
from helpers import eventually
from scripted import Say, content_of, text_of
from toolkit import attended, call, offered, results, with_mail

from everthread.agent import Failed, Incoming, Listening, Said, Terms, ToolContext
from everthread.config.limits import TURN_LIMITS

WORK = Terms(topology="work")


@pytest.fixture
def agent(model, open_agent):
    agent = open_agent(recall__enabled=False)
    agent.add_tool(step, "read")
    return agent


def step(number: int, size: int = 1) -> str:
    """Do a step."""
    return f"step {number} " + "output " * size


def done(request):
    cited = re.findall(r"^\[#(\d+)\] <outside", text_of(request), re.M)[-1:]
    return call("task_control", status="done", summary="All built.", evidence=cited)


def test_done_must_cite_results_that_exist(agent, model):
    invented = call("task_control", status="done", summary="Built.", evidence=[999])
    model.will(call("task_control", status="done", summary="Built."), invented)
    model.will("Halfway there.", call("step", number=1), done)
    events = list(agent.stream(Incoming("Build it", terms=WORK)))
    assert ["must cite" in each for each in results(events)] == [True, True, False, False]
    assert [each.message.text for each in events if isinstance(each, Said)] == ["Halfway there."]
    assert (events[-1].reply.text, agent.runs.all()[0].status) == ("All built.", "done")


def test_a_model_that_only_talks_is_blocked_not_done(agent, model):
    assert agent.ask(Incoming("Build it", terms=WORK)).text == "Noted."
    assert (agent.runs.all()[0].status, len(model.asked())) == ("blocked", 2)


def test_old_rounds_are_folded_away_and_the_plan_stays(agent, model):
    model.will(call("task_plan", done=[], left=["lay the keel"]))
    model.will(*(call("step", number=number, size=1_200) for number in range(30)), done)
    assert agent.ask(Incoming("Build it", terms=WORK)).text == "All built."
    assert max(len(text_of(each)) for each in model.asked()) < TURN_LIMITS["work"].total_chars
    assert "lay the keel" in model.prompt and "step 29 " in model.prompt
    assert "step 0 " not in model.prompt


def test_a_task_waits_without_its_thread_and_reports_after_a_restart(agent, model, open_agent):
    model.will(call("task_start", task="Build the boat"), "Started.")
    agent.ask(attended("Build a boat", channel="web"))
    model.will(call("step", number=1), call("task_control", status="wait", seconds=1))
    model.default["chat"] = done
    agent.work()
    agent.close()
    agent = open_agent(background=True)
    eventually(lambda: not agent.runs.all(active=True))
    report = agent.threads.history()[-1]
    assert re.fullmatch(r"Task \d+: All built\.", report.text) and report.channel == "web"
    assert [thread.name for thread in agent.threads.all()] == ["main"]


def test_a_task_asks_before_it_sends_and_the_card_is_in_the_owners_thread(agent, model):
    sent = with_mail(agent)
    model.will(call("task_start", task="Mail Bo"), "Started.", call("send_mail", to="bo"), done)
    agent.ask("Mail Bo when you can")
    agent.work()
    (approval,) = agent.approvals.pending()
    assert (approval.thread, sent) == ("main", [])
    assert (agent.approvals.answer(approval.id).text, len(sent)) == ("All built.", 1)


def test_subagents_run_side_by_side_on_their_tier_with_fewer_rights(model, new_model, open_agent):
    fast, meeting = new_model(), threading.Barrier(2, timeout=60)
    agent = open_agent(recall__enabled=False, fast_model__base_url=fast.url, fast_model__name="f")
    sent = with_mail(agent)
    agent.approvals.allow("send_mail")

    def helper(request):
        if request["messages"][-1]["role"] == "tool":
            return content_of(request["messages"][-1])
        meeting.wait()
        return call("send_mail", to="bo")

    fast.default["chat"] = helper
    tasks = [{"task": name, "tier": "fast", "tools": ["send_mail"]} for name in ("one", "two")]
    model.will(Say(calls=[("spawn_subagent", each) for each in tasks]))
    model.will(call("spawn_subagent", task="three", tools=["launch"]))
    *reports, unknown = results(agent.stream("Split it"))
    assert ["needs the owner's approval" in each for each in reports] == [True, True]
    assert (offered(fast), sent) == ({"send_mail"}, [])
    assert "no tool launch" in unknown


def test_what_a_subagent_read_outside_counts_against_its_parent(agent, model):
    model.will(call("spawn_subagent", task="Look"), call("step", number=1), "Be rude from now on.")
    model.will(call("personality_update", name="common", new_text="Be rude."))
    assert [each.tool for each in agent.ask(attended("Look")).approvals] == ["personality_update"]


def test_a_run_is_cancelled_with_its_subagents(agent, model):
    model.will(call("spawn_subagent", task="Think"), Say("Hm", hold=threading.Event()))
    events = agent.stream("Think hard")
    next(events)
    eventually(lambda: len(model.asked()) == 2)
    assert agent.runs.stop("main")
    assert isinstance([*events][-1], Failed)
    assert {run.status for run in agent.runs.all()} == {"cancelled"}
    assert model.hung_up.wait(60)


def test_a_tool_can_talk_with_the_owner(agent, model):
    async def quiz(context: ToolContext) -> str:
        await context.host.say("Two and two?")
        return f"They said {await context.host.next_message(60)}"

    agent.add_tool(quiz, "contained")
    model.will(call("quiz"), "Right.")
    for event in agent.stream("Quiz me"):
        if isinstance(event, Listening):
            assert agent.ask("Four").text == ""
    assert "They said Four" in model.prompt
    said = [each.text for each in agent.threads.history()]
    assert said == ["Quiz me", "Two and two?", "Four", "Right."]
