"""Calls that a model wrote badly."""

import pytest
from scripted import Say
from toolkit import results

from everthread.models.chat import ToolCall


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__enabled=False)


def test_a_call_does_not_run_with_defaults_in_place_of_what_was_written(agent, model):
    swept = []

    def sweep(older_than: int = 0) -> str:
        swept.append(older_than)
        return "Swept."

    agent.add_tool(sweep, "contained")
    written = ['{"older_than": 3', "[30]", {"days": 30}, {"older_than": [30]}, "null"]
    model.will(Say(calls=[("sweep", each) for each in written]))
    failed = [each.startswith("Error") for each in results(agent.stream("Sweep"))]
    assert (failed, swept) == ([True, True, True, True, False], [0])


def test_calls_under_one_id_each_get_their_result(agent, model, monkeypatch):
    monkeypatch.setattr("everthread.models.remote.ToolCall", lambda _, *rest: ToolCall("c", *rest))
    model.will(Say(calls=[("memory_read", {"id": 1, "offset": at}) for at in (0, 1)]), "Read.")
    assert [agent.ask(text).text for text in ("Read it", "Thanks")] == ["Read.", "Noted."]
