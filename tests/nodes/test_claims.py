"""A reply that claims an action in a turn with no call."""

import threading

import pytest
from helpers import files_holding
from scripted import Say, text_of
from toolkit import call

from everthread.agent import Notice, Text

REQUEST = "Remind me to ring the garage at nine"
CLAIM = "Sure! I've set a zebra reminder to ring the garage at nine. Anything else?"
SETS_IT = call("schedule_add", text="Ring the garage", at="09:00")


def streamed(events):
    return "".join(each.text for each in events if isinstance(each, Text))


def test_a_false_claim_is_never_shown_or_kept_and_the_model_acts(agent, model, home):
    model.will(CLAIM, SETS_IT, "I've set the reminder.")
    events = list(agent.stream(REQUEST))
    assert events[-1].reply.text == "I've set the reminder." and len(agent.schedules.all()) == 1
    assert "zebra" not in streamed(events) and files_holding(home, "zebra") == []
    first, second, third = model.asked()
    assert "withdrawn" in text_of(second) and "withdrawn" not in text_of(first)
    assert third["messages"][: len(second["messages"])] == second["messages"]
    assert len(agent.threads.trace().requests) == 3

    model.will("Good, the reminder is set for nine.")
    agent.ask("I need the car back by Friday")
    assert len(model.asked()) == 4 and "withdrawn" not in model.prompt


def test_a_second_claim_stands_with_a_notice(agent, model):
    model.will("Die Erinnerung ist gestellt.", "Ich habe die Erinnerung gestellt.")
    events = list(agent.stream("Erinnere mich um neun an die Werkstatt"))
    assert streamed(events) == events[-1].reply.text == "Ich habe die Erinnerung gestellt."
    assert any(isinstance(each, Notice) and "No tool" in each.text for each in events)


def test_ordinary_replies_are_streamed_whole_and_asked_for_once(agent, model):
    exchanges = [
        ("Did you set the garage reminder?", "Yes, I've set the reminder."),
        (REQUEST, "I can set a reminder for that. Shall I set it for today?"),
        ("Tell Bo that it's paid", "You could write:\n\nHi Bo,\n\nI've paid the bill."),
        ("Tell Bo that it's paid", 'Try "Done. I\'ve sent the money." with him.'),
        ("I've booked the garage for Monday", "Good, you've booked it for Monday."),
    ]
    for message, reply in exchanges:
        model.will(reply)
        assert streamed(agent.stream(message)) == reply
    assert len(model.asked()) == len(exchanges)


def test_words_beside_a_call_are_kept(agent, model):
    model.will(Say("I've set the reminder.", calls=SETS_IT.calls), "Good luck.")
    events = list(agent.stream(REQUEST))
    assert streamed(events) == events[-1].reply.text == "I've set the reminder.\n\nGood luck."


def test_harmless_text_is_shown_while_the_model_still_writes(agent, model, monkeypatch):
    monkeypatch.setattr("everthread.nodes.act.claims.STALL_SECONDS", 0.02)
    model.will(Say("Happy to. Which garage", hold=(hold := threading.Event())))
    shown = ""
    for event in agent.stream(REQUEST):
        if (shown := shown + streamed([event])) == "Happy to. Which garage":
            hold.set()
    assert hold.is_set()


@pytest.mark.slow
def test_an_openai_client_is_never_sent_the_claim(agent, model):
    from openai import OpenAI
    from serving import serving

    model.will(CLAIM, "I cannot do that.")
    with serving(agent) as server, OpenAI(base_url=f"{server.url}/v1", api_key=server.token) as api:
        messages = [{"role": "user", "content": REQUEST}]
        chunks = api.chat.completions.create(model="everthread", messages=messages, stream=True)
        text = "".join(each.choices[0].delta.content or "" for each in chunks)
    assert text.endswith("I cannot do that.") and "reminder" not in text
