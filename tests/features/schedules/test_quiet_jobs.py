from datetime import UTC, datetime

import pytest
from scripted import Say
from toolkit import offered

CHECKING = Say("Let me look.", calls=[("memory_recall", {"query": "rain"})])


@pytest.mark.parametrize("ending", ["", " \n", Say("All is well.", calls=[("stay_quiet", {})])])
def test_a_job_with_nothing_to_say_sends_nothing_and_is_not_asked_again(model, open_agent, ending):
    agent = open_agent(recall__effort="fast")
    agent.schedules.add("Warn me if it will rain", at=datetime.now(UTC), job=True)
    model.will(CHECKING, ending)
    agent.schedules.run_due()
    assert len(model.asked()) == 2 and "stay_quiet" in offered(model)
    assert [each for each in agent.threads.replies_after(0) if each.thread == "main"] == []
    assert [(each.outcome, each.message_id) for each in agent.schedules.log()] == [("done", None)]


def test_the_owner_always_gets_an_answer(model, open_agent):
    model.will("", "Here.")
    assert open_agent(recall__effort="fast").ask("Hello?").text == "Here."
    assert "stay_quiet" not in offered(model)
