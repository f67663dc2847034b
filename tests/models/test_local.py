from helpers import eventually

from everthread.agent import Finished, Notice, Text
from everthread.models.chat import Answer
from everthread.models.local import LocalModel


def test_the_local_model_answers_warns_once_unloads_and_does_no_background_work(
    open_agent, monkeypatch
):
    models = []
    start = LocalModel._start
    monkeypatch.setattr(LocalModel, "_start", lambda self: models.append(self) or start(self))
    agent = open_agent(
        local_model__reply_tokens=12, local_model__idle_seconds=3, memory__observe_every_tokens=10
    )
    first, second = list(agent.stream("Say hello.")), list(agent.stream("What is two and two?"))
    assert isinstance(first[-1], Finished)
    assert (
        first[-1].reply.text == "".join(each.text for each in first if isinstance(each, Text)) != ""
    )
    weak = [each for each in first + second if isinstance(each, Notice) and "weak" in each.text]
    assert len(weak) == 1
    assert agent.memory.jobs.all() == []
    eventually(lambda: models[0]._process is None)


def test_the_local_model_is_shown_what_is_always_at_hand(open_agent, monkeypatch):
    asked = []

    async def complete(self, request, on_delta):
        asked.append(request)
        return Answer("local", "Fine.")

    monkeypatch.setattr(LocalModel, "complete", complete)
    agent = open_agent(recall__enabled=False)
    agent.ask("I am allergic to penicillin.")
    agent.ask("Hello", "other")

    assert "penicillin" in asked[-1].messages[0]["content"]
