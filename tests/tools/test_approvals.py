import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import files_holding
from scripted import Say, content_of
from toolkit import attended, call, results, with_mail

from everthread.agent import ApprovalNeeded, EverthreadError, Incoming, Terms, Tool

TWO_MAILS = Say("Writing.", [("send_mail", {"to": "bo"}), ("send_mail", {"to": "cy"})])


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__enabled=False)


@pytest.fixture
def sent(agent):
    return with_mail(agent)


def test_with_nobody_to_ask_the_call_is_refused(agent, model, sent):
    model.will(call("send_mail", to="bo"))
    assert "nobody can be asked" in results(agent.stream("Mail Bo"))[0]
    assert (sent, agent.approvals.pending()) == ([], [])


def test_a_new_tool_is_of_unknown_risk(agent, model):
    agent.add_tool(Tool.of(lambda: "ran"))
    model.will(call("<lambda>"))
    assert [each.risk for each in agent.ask(attended("Go")).approvals] == ["unknown"]


def test_the_owner_talks_on_while_a_call_waits_and_then_it_continues(agent, model, sent):
    model.will(call("send_mail", to="bo", text="hi"), "It is sunny.", "Mailed.")
    events = list(agent.stream(attended("Mail Bo")))
    (approval,) = [each.approval for each in events if isinstance(each, ApprovalNeeded)]
    assert (agent.ask("Weather?").text, sent) == ("It is sunny.", [])
    assert agent.approvals.answer(approval.id).text == "Mailed."
    assert sent == [("bo", "hi")]
    assert agent.ask("Thanks").text == "Noted."
    said = [each.text for each in agent.threads.history() if each.role == "assistant"]
    assert said == ["I need your approval to run `send_mail`.", "It is sunny.", "Mailed.", "Noted."]
    assert len(agent.threads.trace(at=str(approval.run_id)).requests) == 2


def test_later_prompts_show_a_request_for_approval_as_the_systems_note(agent, model, sent):
    model.will(Say("One moment.", calls=[("send_mail", {"to": "bo"})]))
    reply = agent.ask(attended("Mail Bo"))
    agent.ask("Weather?")
    *_, said, asked = model.asked()[-1]["messages"]

    assert reply.text == "One moment.\n\nI need your approval to run `send_mail`."
    assert said == {"role": "assistant", "content": "One moment."}
    assert asked["content"].startswith("[The system asked the owner to approve `send_mail`.]")


def test_two_calls_in_a_round_each_get_their_own(agent, model, sent):
    model.will(TWO_MAILS, "One went.")
    first, second = agent.ask(attended("Mail both")).approvals
    assert agent.approvals.answer(second.id).approvals == [first]
    assert (sent, len(model.asked())) == ([("cy", "")], 1)
    assert agent.approvals.answer(first.id, "deny").text == "One went."
    assert sent == [("cy", "")]
    seen = [content_of(each) for each in model.asked()[-1]["messages"][-2:]]
    assert "refused" in seen[0] and "Sent." in seen[1]


def test_a_later_turn_is_told_which_calls_ran_and_which_wait(agent, model, sent):
    def told():
        agent.ask("Yes, go on")
        return content_of(model.asked()[-1]["messages"][-1])

    model.will(TWO_MAILS)
    first, second = agent.ask(attended("Mail both")).approvals
    agent.approvals.answer(second.id)
    waiting = told()
    assert '- send_mail {"to": "bo"}: waits for the owner' in waiting
    assert '- send_mail {"to": "cy"}: done' in waiting
    assert "do not make the call again" in waiting

    agent.runs.cancel(first.run_id)
    ended = told()
    assert '{"to": "bo"}: not run' in ended and '{"to": "cy"}: done' in ended
    assert "do not make the call again" not in ended


def test_a_later_turn_is_not_told_twice_of_calls_that_are_in_the_history(agent, model, sent):
    model.will(call("send_mail", to="bo"), "Mailed.")
    agent.approvals.answer(agent.ask(attended("Mail Bo")).approvals[0].id)
    agent.ask("Thanks")
    assert '{"to": "bo"}' not in content_of(model.asked()[-1]["messages"][-1])


def test_an_approval_is_valid_once_even_when_pressed_twice_at_once(agent, model, sent):
    model.will(call("send_mail", to="bo"))
    (approval,) = agent.ask(attended("Mail Bo")).approvals
    with ThreadPoolExecutor(4) as pool:
        presses = [pool.submit(agent.approvals.answer, approval.id) for _ in range(4)]
    assert sorted(press.exception() is None for press in presses) == [False] * 3 + [True]
    assert len(sent) == 1


@pytest.mark.parametrize("later_turns", [0, 5], ids=["from its checkpoint", "from the journal"])
def test_it_survives_a_restart(agent, open_agent, model, sent, later_turns):
    model.will(call("send_mail", to="bo"))
    (approval,) = agent.ask(attended("Mail Bo")).approvals
    for number in range(later_turns):
        agent.ask(f"Other matter {number}")
    agent.close()
    sent = with_mail(agent := open_agent())
    model.will("Mailed.")
    assert agent.approvals.pending() == [approval]
    assert (agent.approvals.answer(approval.id).text, len(sent)) == ("Mailed.", 1)
    assert len(model.asked()) == later_turns + 2


def test_it_expires_with_no_model_call(agent, model, sent, monkeypatch):
    monkeypatch.setattr("everthread.record.runs.approvals.APPROVAL_HOURS", 1 / 3600)
    monkeypatch.setattr("everthread.agent.runner.lifecycle._FIRST_LOOK_SECONDS", 0)
    model.will(call("send_mail", to="bo"))
    agent.ask(attended("Mail Bo"))
    time.sleep(1)
    with pytest.raises(EverthreadError, match="expired"):
        agent.approvals.answer(1)
    agent.work()
    assert (sent, agent.runs.all(active=True), len(model.asked())) == ([], [], 1)


@pytest.mark.parametrize("undo", ["retry", "forget", "cancel"])
def test_it_goes_with_the_message_or_run_that_asked(agent, model, sent, undo):
    model.will(call("send_mail", to="bo"))
    (approval,) = agent.ask(attended("Mail Bo")).approvals
    if undo == "retry":
        agent.retry("Never mind")
    elif undo == "forget":
        agent.forget(agent.preview_forgetting(matching="Mail Bo"))
    else:
        agent.runs.cancel(approval.run_id)
    assert agent.approvals.pending() == []
    with pytest.raises(EverthreadError, match="closed"):
        agent.approvals.answer(approval.id)
    assert sent == []


def test_for_this_run_and_for_good_and_taken_back(agent, model, sent):
    model.will(TWO_MAILS, call("send_mail", to="di"), "Done.")
    reply = agent.approvals.answer(agent.ask(attended("Mail all")).approvals[0].id, "run")
    assert (reply.text, len(sent), agent.approvals.pending()) == ("Done.", 3, [])

    model.will(call("send_mail", to="ed"), "Done.", call("send_mail", to="flo"))
    agent.approvals.answer(agent.ask(attended("Mail Ed")).approvals[0].id, "always")
    agent.ask("Mail Flo")
    assert (len(sent), agent.approvals.allowed()) == (5, ["send_mail"])

    model.will(call("send_mail", to="gus"))
    assert agent.ask(Incoming("Mail Gus", terms=Terms(driver="job", attended=True))).approvals
    agent.approvals.revoke("send_mail")
    model.will(call("send_mail", to="hal"))
    assert (len(agent.ask(attended("Mail Hal")).approvals), len(sent)) == (1, 5)


def test_a_servers_read_only_tools_are_allowed_together(agent, model):
    def issues() -> str:
        return "none"

    def pulls() -> str:
        return "two"

    for function in (issues, pulls):
        agent.add_tool(Tool.of(function, family="mcp:forge"))
    model.will(call("issues"), call("pulls"), "Seen.")
    (approval,) = agent.ask(attended("Look")).approvals
    assert agent.approvals.answer(approval.id, "family").text == "Seen."


@pytest.mark.parametrize("by", ["ids", "matching"])
def test_forgetting_shows_what_goes_and_leaves_no_trace(agent, model, home, by):
    secret = agent.ask("The vault phrase is zanzibar77").message_id
    how = {"ids": [secret]} if by == "ids" else {"ids": [], "matching": "zanzibar77"}
    model.will(call("memory_read", id=secret), call("memory_forget", **how))
    (approval,) = agent.ask(attended("Forget the vault phrase")).approvals
    assert "zanzibar77" in approval.reason + approval.arguments
    assert agent.approvals.answer(approval.id).text.startswith("That is erased")
    assert files_holding(home, "zanzibar77") == []
    assert agent.ask("Still there?").text == "Noted."


def test_the_commands_list_answer_and_revoke(agent, model, cli):
    fact = agent.memory.remember("I own a boat")
    model.will(call("memory_forget", ids=[fact.id]))
    agent.ask(attended("Forget my boat"))
    assert "I own a boat" in cli("approvals").out
    assert cli("runs", "list", "--active", "--json").json[0]["status"] == "waiting"
    assert "That is erased" in cli("approvals", "answer", "1", "always").out
    assert cli("approvals", "allowed", "--json").json == [["memory_forget", "owner"]]
    assert cli("approvals", "revoke", "memory_forget").code == 0
    assert "no tool named" in cli("approvals", "allow", "nothing").err
    used = {each["tool"]: each for each in cli("tools", "--json").json}["memory_forget"]
    assert (used["risk"], used["calls"]) == ("destructive", 1)
