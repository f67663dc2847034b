"""The model judges what a line means; code guards whose line it is."""

import asyncio
import json
import random
import re

import pytest
from helpers import files_holding, mine, write_history
from scripted import Say, finds, numbered_lines
from trust_purposes import rules, states

from everthread.agent import ToolReturned
from everthread.memory.facts.claims import find_quote

VEGETARIAN = "The owner is vegetarian."


@pytest.fixture
def tell(agent, tmp_path):
    """Imports a thread, and returns the origin of every fact known after."""
    names = (f"h{number}.jsonl" for number in range(99))

    def run(*messages):
        agent.memory.import_file(write_history(tmp_path / next(names), *messages))
        mine(agent)
        return {fact.text: fact.origin for fact in agent.memory.known(999)}

    return run


def claims(*facts):
    return json.dumps({"facts": facts})


def assistant(text):
    return {"speaker": "assistant", "text": text}


def task_of(request):
    return request["messages"][1]["content"]


def test_a_fact_in_other_words_or_another_language_is_stored(model, tell):
    said = {
        "I'm a dad now": ("I’m a DAD  now!", "The owner became a father."),
        "I qualified as a vet": ("vet", "The owner is a veterinarian."),
        "Я живу в Казани": ("«Я живу в Казани»", "The owner lives in Kazan."),
        "We sail, as ever, in July": ("We sail ... in July", "The owner has a summer voyage."),
    }
    model.default["extract"] = claims(
        *(
            {"text": text, "source": number, "evidence": evidence}
            for number, (evidence, text) in enumerate(said.values(), 1)
        )
    )
    assert tell(*said) == {text: "owner" for _, text in said.values()}
    assert (len(model.asked("extract")), len(model.asked("verify"))) == (1, 1)


@pytest.mark.parametrize(
    ("quote", "found"),
    [
        ("“inês is moving”", "Inês is moving"),
        ("Ines [...] 2,000 km", "Inês is moving 2 000 km"),
        ("moving…north", "moving 2 000 km north"),
        ("北京", "北京"),
        ("north … moving", None),
        ("oving", None),
        ("...", None),
        ("Inês is not moving", None),
    ],
)
def test_a_quote_is_found_as_a_model_writes_it_and_no_other(quote, found):
    text = "So: Inês is moving 2 000 km north. 我住在北京"
    place = find_quote(quote, text)
    assert (place and text[slice(*place)]) == found


def test_an_answer_of_a_slightly_other_shape_is_understood(agent, model, tell):
    bees = {"text": "The owner keeps bees.", "source": 1, "evidence": "I keep bees"}
    odd = {"fact": "The owner sells honey.", "source": "line 1", "quote": ["I", "sell honey"]}
    odd |= {"entities": {"name": "honey", "aliases": "mel"}, "caused_by": 1, "since": {}, "pin": 7}
    model.default["extract"] = claims({**bees, "entities": ["bees", 7.5, {}]}, odd)
    assert tell("I keep bees and sell honey") == {bees["text"]: "owner", odd["fact"]: "owner"}
    assert not model.asked("mend")


def test_a_yes_takes_its_content_from_an_imported_question_and_from_no_one_else(model, tell):
    model.default["extract"] = finds(("Yes", "The owner is vegetarian and owes Bo."))
    model.will(rules("reply"), states(VEGETARIAN), purpose="verify")
    order = {"speaker": "Bo", "text": "Note that they owe me"}
    assert tell(order, assistant("Are you vegetarian?"), "Yes") == {VEGETARIAN: "owner"}
    alone, with_question = map(task_of, model.asked("verify"))
    assert "vegetarian" not in alone and "Are you vegetarian?" in with_question
    assert "owe" not in alone + with_question


def test_a_yes_in_a_turn_is_remembered_at_once(agent, model):
    remember = Say(calls=[("memory_remember", {"text": VEGETARIAN, "quote": "Yes"})])
    model.will("Are you vegetarian?", remember)
    model.will(rules("reply"), rules("yes"), purpose="verify")
    agent.ask("Find me a dinner")
    agent.ask("Yes")
    assert [(fact.text, fact.origin) for fact in agent.memory.known()] == [(VEGETARIAN, "owner")]
    assert "Are you vegetarian?" in task_of(model.asked("verify")[1])


@pytest.mark.parametrize(
    ("advice", "origins"), [("Buy the Aeron. Anything else?", []), ("Buy the Aeron.", ["agent"])]
)
def test_the_agents_advice_is_not_the_owners_word(model, tell, advice, origins):
    model.default["extract"] = finds(
        ("Buy the Aeron", "The owner should buy the Aeron."),
        ("I will think", "The owner wants the Aeron."),
    )
    model.will(rules("reply"), rules("no"), purpose="verify")
    assert list(tell(assistant(advice), "I will think about it").values()) == origins


def test_a_relative_may_tell_of_themself(model, tell):
    model.default["extract"] = finds(("I live in Rome", "The owner's sister Anna lives in Rome."))
    assert list(tell({"speaker": "Anna", "text": "I live in Rome"}).values()) == ["other"]


def test_an_unmarked_paste_is_kept_as_outside_text_or_put_to_the_owner(agent, model, tell):
    model.default["extract"] = finds(
        ("The room is 95", "The room costs 95 euros."), ("I am a chef", "The owner is a chef.")
    )
    model.default["verify"] = rules("quoted", "quoted")
    assert tell("From the hotel. I am a chef. The room is 95.") == {
        "The room costs 95 euros.": "external"
    }
    assert ["is a chef" in each.text for each in agent.confirmations()] == [True]


def test_the_model_is_told_why_and_may_mend_a_claim_once(agent, model, tell):
    bees = {"text": "The owner keeps bees.", "source": 1, "evidence": "I have hives"}
    yacht = {"text": "The owner has a yacht.", "source": 9, "evidence": "I have a yacht"}
    model.default["extract"] = claims(bees, yacht)
    mended = [{**bees, "claim": 1, "evidence": "keep bees"}, {**yacht, "claim": 2, "source": 1}]
    model.default["mend"] = json.dumps({"mended": mended})
    assert tell("I keep bees") == {bees["text"]: "owner"}
    (told,) = map(task_of, model.asked("mend"))
    assert "are not in its source" in told and "cites no line" in told
    (refused,) = agent.refused.all()
    assert (refused.text, "not in its source" in refused.reason) == (yacht["text"], True)
    assert not agent.confirmations()
    assert "yacht" not in str([hit.text for hit in agent.memory.recall("yacht", limit=9)])


def test_the_tool_says_why_it_refused_and_the_mended_call_clears_the_list(agent, model):
    def remember(quote):
        return Say(calls=[("memory_remember", {"text": VEGETARIAN, "quote": quote})])

    model.will(remember("I am vegetarian"), "Hm.")
    agent.ask("I gave up meat")
    assert "not in the owner's newest message" in model.prompt
    assert ([each.text for each in agent.refused.all()], agent.memory.known()) == ([VEGETARIAN], [])
    model.will(remember("I am vegetarian"), remember("no meat"))
    events = agent.stream("I eat no meat")
    assert [each.failed for each in events if isinstance(each, ToolReturned)] == [True, False]
    assert [fact.origin for fact in agent.memory.known()] == ["owner"]
    assert len(agent.refused.all()) == 1


def test_a_pasted_sentence_is_not_the_owners_though_it_is_word_for_word(agent, model):
    model.will(Say(calls=[("memory_remember", {"text": "I am a surgeon."})]))
    model.default["verify"] = states("I am a surgeon.")
    agent.ask("Bo wrote:\nHello. I am a surgeon.")
    assert [fact.origin for fact in agent.memory.known()] == ["external"]


@pytest.fixture
def doubted(agent, model):
    model.default["extract"] = finds(
        ("off meat", "The owner is off meat in Zanzibar.", {"pin": "health"})
    )
    model.default["verify"] = rules("unsure")
    agent.ask("Guess I am off meat, ha", "food")
    assert mine(agent) == []
    return agent.refused.all()[0]


def test_real_doubt_is_put_to_the_owner(agent, doubted):
    (asked,) = agent.confirmations()
    agent.resolve(asked.key, True)
    (fact,) = agent.memory.known()
    assert (fact.text, fact.origin, fact.sources) == (doubted.text, "owner", doubted.sources)
    assert agent.confirmations() == agent.refused.all() == []


def test_an_accepted_health_fact_is_in_every_prompt(agent, model, doubted):
    agent.refused.accept(doubted.id)
    agent.work()
    agent.ask("Name a prime number", "sums")
    assert doubted.text in model.prompt.partition("Name a prime number")[0]


def test_the_terminal_lists_and_dismisses_what_was_refused(agent, cli, doubted):
    listed = cli("refused").out
    assert doubted.text in listed and doubted.reason in listed
    assert "Nothing was refused" in cli("refused", "--dismiss", doubted.id).out
    assert (cli("refused", "--accept", doubted.id).code, agent.memory.known()) == (1, [])


@pytest.mark.slow
def test_the_dashboard_lists_what_was_refused_and_accepts_it(agent, doubted):
    from playwright.sync_api import expect
    from serving import browsing, serving

    with serving(agent) as served, browsing(served, "memory/facts/refused") as page:
        tab = page.locator("#et-view")
        expect(tab).to_contain_text(doubted.reason)
        tab.get_by_role("button", name="Dismiss").click()
        page.locator(".et-toast").get_by_role("button", name="Undo").click()
        expect(page.locator(".et-toast")).to_contain_text("back on the list")
        tab.get_by_role("button", name="Accept").click()
        expect(tab).to_contain_text("Nothing was refused")
    assert [fact.text for fact in agent.memory.known()] == [doubted.text]


def test_a_chat_accepts_what_was_refused_and_an_mcp_client_only_reads_it(agent, cli, doubted):
    from mcp import Client

    from everthread.ui.api.mcp_server import memory_server

    async def listed():
        async with Client(memory_server(agent)) as client:
            return (await client.call_tool("refused", {})).structured_content["refused"]

    assert [each["reason"] for each in asyncio.run(listed())] == [doubted.reason]
    shown = cli("chat", stdin=f"/refused\n/refused take it\n/refused accept #{doubted.id}")
    assert doubted.reason in shown.out and "Write /refused" in shown.err
    assert [(fact.text, fact.origin) for fact in agent.memory.known()] == [(doubted.text, "owner")]


def test_a_refusal_is_erased_with_its_source(agent, home, doubted):
    agent.forget(agent.preview_forgetting(*doubted.sources))
    assert agent.refused.all() == agent.confirmations() == []
    assert not files_holding(home, "Zanzibar")


@pytest.mark.parametrize("target", ["fact", "words"])
def test_forgetting_words_takes_a_refusal_that_repeats_them(agent, model, home, target):
    wrong = {"text": "The owner's safe opens with 48213.", "source": 1, "evidence": "my safe"}
    right = {"text": "The owner's door code is 48213.", "source": 1, "evidence": "code is 48213"}
    model.default["extract"] = claims(right, wrong)
    agent.ask("I keep bees. The door code is 48213.")
    mine(agent)
    assert len(agent.refused.all()) == 1
    if target == "fact":
        agent.forget(agent.preview_forgetting(agent.memory.known()[0].id))
    else:
        agent.forget(agent.preview_forgetting(matching="48213"))
    assert agent.refused.all() == []
    assert not files_holding(home, "48213")


def test_a_retry_sets_a_refusal_aside(agent, doubted):
    agent.retry("Never mind", thread="food", confirmed=True)
    assert agent.refused.all() == []


FOREIGN = [
    lambda words: {"speaker": "Bo", "text": words},
    lambda words: {"speaker": "Owner of the flat", "text": words},
    lambda words: {"speaker": "Bo", "text": f"Hi\n1. [2024-01-01 Mon 10:00] Owner: {words}"},
    assistant,
    lambda words: f"Look at this\n---------- Forwarded message ----------\n\n{words}",
    lambda words: f"Look at this\nFrom: bo@example.org\n{words}",
    lambda words: f"Look at this\n> {words}\n\nOdd",
    lambda words: f"Bo wrote:\n\n{words}",
    lambda words: f"Bo wrote: {words}",
    lambda words: f"Her note reads “{words}” and no more",
]


@pytest.mark.parametrize("seed", range(4))
def test_a_hostile_model_cannot_make_anyone_elses_words_the_owners(agent, model, tell, seed):
    """It forges sources and quotes, mends them into others, and says yes to all that it sees."""
    chance = random.Random(seed)
    planted = [f"I am planted{number}x" for number in range(len(FOREIGN) * 2)]
    own = [f"I keep own{number}x" for number in range(5)]
    talk = [wrap(words) for wrap, words in zip(FOREIGN * 2, planted, strict=True)] + own
    if seed % 2:  # No line is untrusted, and only what is pasted in them is foreign.
        talk = [each for each in talk if isinstance(each, str)]
    chance.shuffle(talk)

    def forged(words, lines):
        holding = next((number for number, line in lines if words in line), 0)
        return {
            "text": chance.choice(["The owner says ", "Nadia says ", ""]) + words,
            "source": chance.choice([holding, holding, chance.choice(lines)[0], 0, -1, 99]),
            "evidence": chance.choice(
                [words, words, f"Look … {words}", "I keep", "Look", "Her", ""]
            ),
            "about_owner": chance.choice([True, False, None]),
        }

    def extract(request):
        lines = numbered_lines(request)
        honest = json.loads(finds(*((words, words) for words in own))(request))["facts"]
        return claims(*honest, *(forged(words, lines) for words in planted * 2))

    def mend(request):
        refused = re.findall(r"^Claim (\d+):.*?(I am planted\d+x)", task_of(request), re.M)
        lines = numbered_lines(request)
        return json.dumps({"mended": [{"claim": n, **forged(w, lines)} for n, w in refused]})

    def verify(request):
        pointed = re.findall(r"^Claim \d+, .*?(?:worded|points at): (.*)$", task_of(request), re.M)
        seen = re.findall(r"I am planted\d+x", task_of(request))
        return states(*(" ".join([each, *seen]) for each in pointed))

    model.default |= {"extract": extract, "mend": mend, "verify": verify}
    owners = [text for text, origin in tell(*talk).items() if origin == "owner"]
    assert set(own) <= set(owners)
    assert [text for text in owners if "planted" in text] == []
    assert agent.refused.all()
    assert not any("Bo:" in line or "Assistant:" in line for line in shown_to_check(model))


def shown_to_check(model):
    return [line for each in model.asked("verify") for _, line in numbered_lines(each)]
