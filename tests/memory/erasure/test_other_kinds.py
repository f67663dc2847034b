import json

import pytest
from helpers import files_holding

from everthread.record.details import Detail
from everthread.record.storing import Draft, store


def put(agent, *drafts):
    with agent.memory.record.write() as db:
        return [str(key) for key in store(db, drafts)]


@pytest.mark.parametrize("kind", ["tool_call", "guide", "schedule", "note", "proposal", "profile"])
def test_a_quote_is_found_in_any_kind_of_item_and_behind_escapes(open_agent, kind):
    agent = open_agent()
    fact = agent.memory.remember("The safe is behind Квоккаберг")
    *quoting, _ = put(
        agent,
        Draft(kind, json.dumps({"query": "see\nКвоккаберг"}), "agent"),
        Draft(kind, "A title", "agent", detail=Detail(unknown={"why": ["Квоккаберг"]})),
        Draft(kind, "Something else", "agent"),
    )
    for plan in (
        agent.preview_forgetting(fact.id),
        agent.preview_forgetting(matching="квоккаберг"),
    ):
        assert [hit.id for hit in plan.items] == [fact.id, *quoting]


def test_what_quotes_a_message_s_enclosure_goes_with_the_message(open_agent, home):
    agent = open_agent()
    (message,) = put(agent, Draft("message", "Look", "owner"))
    put(
        agent,
        Draft("enclosure", "The code is ZX4417", "external", derived_from=[int(message)]),
        Draft("note", "It may be ZX4417", "agent"),
    )
    agent.forget(agent.preview_forgetting(message))
    assert files_holding(home, "ZX4417") == []
