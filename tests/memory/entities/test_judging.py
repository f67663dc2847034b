import asyncio

import pytest
from scripted import text_of

from everthread.config.errors import ModelError
from everthread.config.loading import load_settings
from everthread.memory.entities import links
from everthread.memory.entities.links import Named
from everthread.models.chat import ignore_delta
from everthread.models.registry import remote_model
from everthread.models.tiers import endpoints_of


@pytest.fixture
def judge(world, model):
    async def run(run_id):
        settings = load_settings(world.home)
        remote = remote_model(endpoints_of(settings.model, settings)[0])
        try:
            await world.entities.judge(
                lambda request: remote.complete(request, ignore_delta), run_id
            )
        finally:
            await remote.close()

    return lambda run_id=None: asyncio.run(run(run_id))


@pytest.fixture
def close_call(world):
    return [
        world.fact("My sister Anna joined Miro.", Named("Anna", "person", qualifier="sister")),
        world.fact("Anna Smirnova works at Miro.", Named("Anna Smirnova", "person")),
    ]


@pytest.mark.parametrize(
    ("answer", "entities"),
    [("1: same", 1), ("<think>\n1: same\n</think>\n**Case 1:** Different.", 2), ("1: unsure", 2)],
)
def test_a_close_call_is_asked_once_with_its_passages(
    world, model, judge, close_call, answer, entities
):
    model.will(answer)
    judge()
    judge()
    (request,) = model.requests
    assert "My sister Anna joined Miro." in text_of(request)
    assert (len(world.groups()), world.entities.has_close_calls()) == (entities, False)


def test_a_useless_answer_loses_no_close_call(world, model, judge, close_call):
    model.will("They are not the same, or are they?")
    with pytest.raises(ModelError, match="no verdict"):
        judge()
    assert (len(world.groups()), world.entities.has_close_calls()) == (2, True)


def test_a_verdict_can_be_undone(world, model, judge, close_call):
    model.will("1: same")
    judge(run_id=7)
    world.write(links.undo_merges, 7)
    assert len(world.groups()) == 2


def test_a_verdict_on_a_name_that_was_erased_meanwhile_is_dropped(world, model, judge, close_call):
    model.will(lambda _: world.write(links.withdraw, close_call[:1]) or "1: same")
    judge()
    assert world.groups() == [["Anna Smirnova"]]


def test_two_verdicts_cannot_make_one_person_of_two_surnames(world, model, judge, close_call):
    world.fact("Anna Petrova paints.", Named("Anna Petrova", "person"))
    model.will("1: same\n2: same")
    judge()
    assert world.groups() == [["Anna", "Anna Smirnova"], ["Anna Petrova"]]


def test_a_verdict_does_not_lead_the_rules_to_join_two_surnames(world, model, judge, close_call):
    model.will("1: same")
    judge()
    world.fact("Anna Petrova paints.", Named("Anna Petrova", "person", qualifier="sister"))
    assert world.groups() == [["Anna", "Anna Smirnova"], ["Anna Petrova"]]


def test_names_that_were_only_imported_ask_nothing_of_the_model(world):
    world.say("I met Jon Snell and John Snell at Acme, near Acme Labs.")
    assert (len(world.groups()), world.entities.has_close_calls()) == (4, False)
