"""What the owner changes by hand can be taken back, and what is said of it is true."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from helpers import mine, write_history
from scripted import finds
from shelving import HEATING, episode, shelve

from everthread.config.errors import InputError
from everthread.features.commitments.store import CommitmentChange
from everthread.memory.browsing import PAGE_ROWS
from everthread.memory.score_parts import score_parts
from everthread.memory.search.signals import CHOSEN
from everthread.memory.search.weights import WITH_ASSISTANT


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__effort="fast")


def known(agent):
    return [hit.text for hit in agent.memory.known()]


def last_prompt(model):
    return "\n".join(each["content"] for each in model.asked()[-1]["messages"])


def test_an_undone_fact_comes_back_with_its_profile_line_and_ends_what_it_had(agent, cli):
    lyon = agent.memory.remember("I sail a dinghy.", datetime(2020, 1, 1, tzinfo=UTC))
    oslo = agent.memory.remember("I sail a ketch.", replaces=lyon.id)
    agent.night.profile.add(oslo.id, "Hobbies")

    agent.memory.undo(oslo.id)
    assert known(agent) == [lyon.text]
    assert [each["id"] for each in cli("facts", "--removed", "--json").json] == [oslo.id]

    agent.memory.restore(oslo.id)
    assert known(agent) == [oslo.text]
    assert agent.memory.recall("ketch", limit=1)[0].id == oslo.id
    assert [line.text for line in agent.night.profile.lines()] == ["I sail a ketch"]
    assert agent.memory.browse.removed_facts() == []


@pytest.mark.parametrize("target", [{"matching": "sails a ketch"}, {"entity": "Marek Novak"}])
def test_a_removed_fact_that_was_erased_stays_gone(agent, target):
    agent.memory.remember("My brother Marek Novak is a baker.")
    fact = agent.memory.remember("Marek Novak sails a ketch")
    agent.memory.remove(fact.id)

    agent.forget(agent.preview_forgetting(**target))

    assert not [
        each for each in agent.memory.browse.removed_facts() if "Marek Novak sails" in each.text
    ]
    with suppress(InputError):
        agent.memory.restore(fact.id)
    assert fact.text not in known(agent)


def test_a_fact_is_not_said_to_have_changed_into_itself(agent):
    fact = agent.memory.remember("I sail a ketch.")

    with pytest.raises(InputError, match="already says that"):
        agent.memory.remember("I sail a ketch", replaces=fact.id)


def test_an_edited_pin_marks_the_old_sentence_in_recall_until_it_is_taken_back(agent, model):
    model.default["extract"] = finds(("to sesame", "The owner's son Leo is allergic to sesame."))
    message = agent.ask("My son Leo is allergic to sesame.").message_id
    mine(agent)
    (old,) = agent.pins.all()
    assert old.by == "classifier"

    agent.pins.edit(old.id, "My son Leo is allergic to walnuts.")
    assert known(agent) == ["My son Leo is allergic to walnuts."]
    assert [each.text for each in agent.memory.why(message).replaced_by] == known(agent)
    agent.ask("Can Leo eat sesame?", "other")
    assert all(
        "outdated" in each or "until" in each or "Can Leo" in each
        for each in last_prompt(model).splitlines()
        if "sesame" in each
    )

    agent.pins.restore(old.id)
    assert agent.pins.all() == [old]
    assert known(agent) == ["The owner's son Leo is allergic to sesame."]


def test_a_pinned_fact_comes_back_after_an_edit_and_after_unpinning(agent):
    pin = agent.pins.add("I have asthma.", "health")

    agent.pins.edit(pin.id, "I have hay fever.")
    agent.pins.restore(pin.id)
    agent.pins.remove(pin.id)
    agent.pins.restore(pin.id)

    assert agent.pins.all() == [pin]
    assert known(agent) == [pin.text]


def test_a_reworded_commitment_is_recalled_under_its_own_id(agent, model):
    loan = agent.commitments.add("Gaz repays the loan")
    change = CommitmentChange("owner", "open", datetime.now(UTC), "Gaz repays the whole loan")
    reworded = agent.commitments.apply(change, loan)

    agent.ask("What about the loan to Gaz?")

    assert f"[#{loan.id}, " in last_prompt(model)
    assert f"#{reworded.wording_id}" not in last_prompt(model)


def test_a_topic_has_one_draft_and_a_discarded_one_comes_back(agent, model):
    agent.ask("Which heat pump suits the cottage?")
    for number in range(3):
        model.will(episode(**{**HEATING, "title": f"Heat pump {number}"}), purpose="episode")

    with ThreadPoolExecutor() as pool:
        (draft,) = {each.id for each in pool.map(agent.shelf.topics.draft, ["main"] * 3)}

    agent.shelf.reject(draft)
    assert agent.shelf.drafts() == []
    agent.shelf.restore_draft(draft)
    assert agent.shelf.confirm(draft).title == "Heat pump 0"


def test_a_search_of_the_shelf_finds_only_what_matches(agent):
    heating, _ = shelve(agent, **HEATING), shelve(agent)

    assert [hit.id for hit in agent.shelf.search("Daikin")] == [str(heating.id)]
    assert agent.shelf.search("violin lessons") == []


def test_consolidating_says_so_when_messages_wait_to_be_read(agent, cli):
    agent.ask("I sail a ketch called Marigold.")

    assert "Not read for facts yet" in cli("night", "run").out


def test_a_person_is_found_by_part_of_a_name_and_all_mentions_come_in_pages(agent, tmp_path):
    said = [{"speaker": "Анна Берг", "text": f"ok {number}"} for number in range(PAGE_ROWS + 5)]
    agent.memory.import_file(write_history(tmp_path / "chat.jsonl", *said))
    browse = agent.memory.browse

    (found,) = browse.entities("бер").rows
    first = browse.entity(f"e{found.entity.id}").mentions
    second = browse.entity("Анна Берг", mentions_offset=first.next_offset).mentions

    assert [hit.text for hit in first.rows + second.rows] == [e["text"] for e in reversed(said)]
    assert second.next_offset is None
    assert [(each.thread, each.messages) for each in browse.chats().rows] == [("chat", len(said))]


def test_a_prompt_is_shown_as_it_was_sent_until_anything_is_erased(agent, model, open_agent):
    message = agent.ask("My boat is called Marigold.").message_id

    shown = agent.memory.traces.text_of(message)
    sent = [(each["role"], each["content"]) for each in model.asked()[-1]["messages"]]
    assert [(part.role, part.text) for part in shown if part.role != "tools"] == sent

    elsewhere = open_agent()
    elsewhere.forget(elsewhere.preview_forgetting(matching="Marigold"))
    assert agent.memory.traces.text_of(message) == []


def test_every_signal_of_a_score_has_plain_words():
    for name in (*WITH_ASSISTANT, *CHOSEN):
        assert score_parts({name: 1.0})[0].reason != name.replace("_", " ") or name == "tells_when"
