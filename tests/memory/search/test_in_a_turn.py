import pytest
from helpers import EXAMPLE, files_holding
from scripted import content_of


@pytest.fixture
def agent(model, open_agent):
    agent = open_agent(recall__effort="fast")
    agent.memory.import_file(EXAMPLE)
    return agent


def recalled(model):
    return content_of(model.asked()[-1]["messages"][-1]).partition("<context>")[2]


@pytest.mark.parametrize("follow_up", ["And when was that?", "А когда это было?"])
def test_a_follow_up_is_searched_with_what_it_follows(agent, model, follow_up):
    agent.ask("Who has my spare key?")
    agent.ask("Thanks!")
    agent.ask(follow_up)
    assert "Marta" in recalled(model)
    agent.ask("What am I allergic to?")
    assert "hazelnuts" in recalled(model) and "spare key" not in recalled(model)


def test_the_prompt_says_when_nothing_matched(agent, model):
    agent.ask("Good morning!")
    assert "No memory matched" in recalled(model)


def test_what_is_in_the_prompt_is_not_recalled_again(agent, model):
    agent.ask("My locker code is 4417.")
    agent.ask("What is my locker code?")
    assert "4417" not in recalled(model)
    agent.ask("What is my locker code?", thread="other")
    assert "4417" in recalled(model)


def test_checkpoints_hold_no_words_of_the_question(agent, home):
    agent.ask("Does the zanzibarian have my spare key?")
    holders = files_holding(home, "zanzibarian")
    assert holders and not any("checkpoint" in name for name in holders)
