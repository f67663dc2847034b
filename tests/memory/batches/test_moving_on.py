"""One text that a model will not read, an outage or a huge backlog never stops the rest."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from helpers import mine, write_history
from night_purposes import promote, proposes
from scripted import Refuse, finds, purpose_of, relates, summarise, text_of

from everthread.memory.entities.links import Named, link
from everthread.record import jobs

pytestmark = pytest.mark.slow

BAD = "xylophone"
ACME = ("I work at Acme", "The owner works at Acme.")
TEA = ("I like tea", "The owner likes tea.")
JAZZ = ("I like jazz", "The owner likes jazz.")
SMALL = {
    "recall__enabled": False,
    "memory__observe_every_tokens": 200,
    "memory__compress_after_tokens": 800,
    "memory__recent_tokens": 200,
}
FILLER = " and so on" * 30


@pytest.fixture(autouse=True)
def _quick(configure):
    configure(recall__effort="fast", model__retries=0)


def refuse(model, refusal, *purposes):
    """Has the model answer so to any request that holds the bad word. Returns how to stop that."""
    before = dict(model.default)

    def filtered(usual):
        def answer(request):
            if BAD in text_of(request):
                return refusal
            return usual(request) if callable(usual) else usual

        return answer

    model.default |= {purpose: filtered(before[purpose]) for purpose in purposes}
    return lambda: model.default.update(before)


def facts(agent):
    return {fact.text for fact in agent.memory.known()}


def log(agent):
    return " ".join(each.item.text for each in agent.memory.observations())


def aside(agent):
    return {
        (each.excerpt.partition(FILLER[:8])[0], each.work)
        for each in agent.background.status().set_aside
    }


def unattended(model):
    return [request for request in model.requests if purpose_of(request) != "chat"]


def later(**span):
    return time_machine.travel(datetime.now(UTC) + timedelta(**span))


@pytest.mark.parametrize(
    "refusal",
    [Refuse(400, "content_filter"), "I can't help with that.", Refuse(500)],
    ids=["filter", "prose", "crash"],
)
def test_a_refused_message_is_set_aside_and_named_and_can_be_tried_again(
    model, open_agent, cli, refusal
):
    model.default |= {"extract": finds(ACME, TEA, JAZZ), "observe": lambda r: summarise(r, 1, 5)}
    relent = refuse(model, refusal, "extract", "observe", "slice")
    agent = open_agent(**SMALL, shelf__quiet_seconds=0.001)
    for text in (ACME[0], f"I like jazz {BAD}", TEA[0], "So much for that", "And for this"):
        agent.ask(text + FILLER)
    for _ in range(3):
        mine(agent)
    bad = agent.threads.history()[2]
    assert facts(agent) == {ACME[1], TEA[1]}
    assert ("Acme" in log(agent), "jazz" in log(agent), "tea" in log(agent)) == (True, False, True)
    works = ("learning facts", "writing the log", "finding topics")
    assert aside(agent) == {(f"I like jazz {BAD}", work) for work in works}
    assert not agent.background.status().is_behind
    assert f"#{bad.id}" in cli("doctor").out
    assert BAD in cli("jobs", "status").out
    relent()
    assert cli("jobs", "retry", 999).code == 1
    assert cli("jobs", "retry", bad.id).out.strip() == "All done."
    assert (JAZZ[1] in facts(agent), "jazz" in log(agent), aside(agent)) == (True, True, set())


def test_finding_the_bad_message_costs_a_few_readings_of_its_batch(agent, model, tmp_path):
    lines = [f"Line {number} is about the river." for number in range(199)]
    lines.insert(77, BAD)
    refuse(model, "No.", "extract")
    agent.memory.import_file(write_history(tmp_path / "old.jsonl", *lines), extract=True)
    agent.work()
    sizes = [len(text_of(request)) for request in unattended(model)]
    assert aside(agent) == {(BAD, "learning facts")}
    assert sum(sizes) < 8 * sizes[0]


def test_a_text_with_more_facts_than_one_answer_holds_loses_none(agent, model):
    owned = [(f"own thing{number}x.", f"The owner owns thing{number}x.") for number in range(70)]
    model.default["extract"] = finds(*owned)
    agent.ask(" ".join(f"I {said}{' ' * 40}" for said, _ in owned))
    mine(agent)
    assert len(agent.memory.known(100)) == 70


def test_a_reply_that_is_refused_does_not_cost_the_next_message_its_facts(agent, model):
    model.default["extract"] = finds(TEA)
    refuse(model, Refuse(400), "extract")
    model.will(f"A {BAD}.")
    agent.ask("Name an instrument")
    agent.ask(TEA[0])
    assert (mine(agent), aside(agent)) == ([TEA[1]], set())


def test_a_refused_fact_stops_neither_portraits_nor_the_night(agent, model):
    model.default["consolidate"] = proposes(promote("Acme", "Work", "Works at Acme"))
    relent = refuse(model, Refuse(400), "portrait", "consolidate")
    for text in ("lives in Rome", f"plays the {BAD}", "is a vet"):
        agent.memory.remember(f"My sister Anna {text}.")
    agent.memory.remember(ACME[0])
    agent.work()
    agent.night.run()

    def portrait():
        return agent.memory.why(f"e{agent.memory.entities.find('Anna')[0].id}").memory.text

    assert ("Rome" in portrait(), "vet" in portrait(), BAD in portrait()) == (True, True, False)
    assert [line.text for line in agent.night.profile.lines()] == ["Works at Acme"]
    assert {work for _, work in aside(agent)} == {"writing portraits", "consolidation"}
    assert agent.night.run() == []
    relent()
    asked_before = len(model.asked("consolidate"))
    agent.background.retry()
    agent.work()
    assert BAD in portrait() and BAD in "".join(
        map(text_of, model.asked("consolidate")[asked_before:])
    )
    assert agent.night.run() == []


def test_a_refused_passage_stops_no_verdict_on_names(agent, model):
    model.default["chat"] = "1: same"
    refuse(model, Refuse(400), "chat")
    for text, name in [
        ("Anna joined Miro.", Named("Anna", "person", qualifier="sister")),
        (f"Anna plays the {BAD}.", Named("Anna", "person", qualifier="sister")),
        ("Anna Smirnova works at Miro.", Named("Anna Smirnova", "person")),
    ]:
        fact = agent.memory.remember(text)
        with agent.memory.record.write() as db:
            link(db, int(fact.id), [name], None)
    agent.memory.jobs.enqueue("judge")
    agent.work()
    assert aside(agent) == {(f"Anna plays the {BAD}.", "matching names")}
    assert not agent.memory.entities.has_close_calls()
    assert "Anna joined Miro" in model.prompt


def test_an_episode_is_drafted_without_the_message_that_is_refused(model, open_agent):
    def two_topics(request):
        pump = {"quote": "Which pump", "title": "Pump", "summary": "A pump", "worth_keeping": True}
        return json.dumps(
            {"topics": [pump, {"quote": "A trip", "title": "Trip", "summary": "A trip"}]}
        )

    model.default["slice"] = two_topics
    refuse(model, Refuse(400), "episode")
    agent = open_agent(shelf__quiet_seconds=0.001)
    for text in ("Which pump is best?", f"A pump for my {BAD}", "The quiet pump", "A trip"):
        agent.ask(text)
    mine(agent)
    assert ["Which pump" in each.text for each in agent.confirmations()] == [True]
    assert aside(agent) == {(f"A pump for my {BAD}", "drafting episodes")}


def test_a_refused_entry_stays_in_the_log_while_the_rest_is_condensed(model, open_agent):
    model.default["observe"] = lambda request: summarise(request, 2)
    refuse(model, Refuse(400), "reflect")
    agent = open_agent(**SMALL, memory__reflect_after_tokens=250)
    for number in range(30):
        agent.ask(f"{BAD if number == 2 else 'About'} topic{number}x{FILLER}")
        agent.work()
    assert BAD in log(agent) and "topic1x" not in log(agent)
    assert [each.work for each in agent.background.status().set_aside] == ["condensing the log"]


def test_the_reflector_does_not_wait_for_the_observer_to_catch_up(model, open_agent):
    model.will(*[lambda request: summarise(request, 1, 4)] * 4, purpose="observe")
    model.default["observe"] = Refuse(503)
    agent = open_agent(**SMALL, memory__reflect_after_tokens=100)
    for number in range(20):
        agent.ask(f"About topic{number}x{FILLER}")
    agent.work()
    assert agent.background.status().is_behind and model.asked("reflect")


@pytest.mark.parametrize("status", [400, 402, 503])
def test_an_outage_sets_nothing_aside_and_a_quiet_thread_catches_up(agent, model, cli, status):
    model.default["extract"] = Refuse(status)
    agent.ask(ACME[0], "quiet")
    for hours in range(1, jobs.MAX_ATTEMPTS + 3):
        with later(hours=hours):
            agent.work()
    assert aside(agent) == set()
    (check,) = (
        each for each in json.loads(cli("doctor", "--json").out) if each["name"] == "memory"
    )
    assert (check["status"], "behind" in check["detail"]) == ("fault", True)
    assert str(status) in check["detail"]
    model.default["extract"] = finds(ACME)
    with later(hours=hours, minutes=16):
        agent.work()
    assert facts(agent) == {ACME[1]}
    assert str(agent.background.status()) == "Memory is up to date."


def test_work_that_a_useless_model_gave_up_goes_on_after_talk_in_any_thread(
    agent, model, monkeypatch
):
    monkeypatch.setattr(jobs, "FIRST_RETRY_SECONDS", 0)
    model.default["extract"] = "Nonsense."
    agent.ask(ACME[0], "quiet")
    assert (mine(agent), aside(agent)) == ([], set())
    model.default["extract"] = finds(ACME)
    agent.ask("Hello")
    agent.work()
    assert facts(agent) == {ACME[1]}


def test_a_huge_paste_is_resumed_each_day_and_new_talk_goes_first(model, open_agent, monkeypatch):
    monkeypatch.setattr("everthread.memory.facts.backlog.PIECE_TOKENS", 300)
    monkeypatch.setattr("everthread.memory.facts.backlog._LONGEST_TALK_TOKENS", 1_200)
    model.default["extract"] = finds(TEA)
    agent = open_agent(
        recall__enabled=False, memory__background_tokens_per_day=7_500, memory__observer="off"
    )
    agent.ask(" ".join(f"Sentence {number}z is part of it." for number in range(500)) + f" {BAD}")
    refuse(model, Refuse(400), "extract")

    def read():
        sound = (text for r in model.asked("extract") if BAD not in (text := text_of(r)))
        return [
            int(n) for text in sound for n in re.findall(r"Sentence (\d+)z is part of it", text)
        ]

    agent.work()
    assert 0 < len(read()) < 250
    agent.ask(TEA[0])
    assert mine(agent) == [TEA[1]]
    assert "backlog" in str(agent.background.status())
    for days in (1, 2, 3):
        with later(days=days):
            agent.work()
    assert read() == list(range(len(read()))) and len(read()) > 450
    (last_piece,) = agent.background.status().set_aside
    assert last_piece.excerpt.startswith(f"…Sentence {len(read())}z")
    model.default["extract"], before = finds(), len(model.requests)
    with later(days=4):
        agent.background.retry()
        agent.work()
    assert [BAD in text_of(each) for each in list(model.requests)[before:]] == [True]


def test_an_import_is_mined_newest_first_and_comes_to_the_same_history(model, open_agent, tmp_path):
    jobs_held = {2019: "Acme", 2020: "Acme", 2021: "Globex", 2023: "Initech", 2024: "Initech"}
    model.default["extract"] = finds(
        *((f"at {n}", f"Works at {n}.") for n in {*jobs_held.values()})
    )
    model.default["relate"] = relates(Globex="Initech", Acme="Initech")
    agent = open_agent()
    lines = [
        {"text": f"I work at {name}", "time": f"{year}-01-01T00:00:00Z", "thread": str(year)}
        for year, name in jobs_held.items()
    ]
    agent.memory.import_file(write_history(tmp_path / "cv.jsonl", *lines))
    agent.work()
    years = [int(re.search(r"1\. \[(\d{4})", text_of(r))[1]) for r in model.asked("extract")]
    assert years == sorted(jobs_held, reverse=True)
    spans = {
        fact.text: (fact.time.year, (end := fact.details["valid_to"]) and end.year)
        for fact in agent.memory.known(past=True)
    }
    assert len(agent.memory.known(past=True)) == 3
    assert spans == {
        "Works at Acme.": (2019, 2021),
        "Works at Globex.": (2021, 2023),
        "Works at Initech.": (2023, None),
    }


def test_an_older_import_does_not_end_what_was_said_again_since(agent, model, tmp_path):
    model.default["extract"] = finds(ACME, ("at Globex", "The owner works at Globex."))
    model.default["relate"] = relates(Globex="Acme")
    for year, text in ((2024, ACME[0]), (2020, ACME[0]), (2022, "I work at Globex")):
        line = {"text": text, "time": f"{year}-01-01T00:00:00Z"}
        agent.memory.import_file(write_history(tmp_path / f"{year}.jsonl", line))
        agent.work()
    assert facts(agent) == {ACME[1]}


def test_the_night_reads_facts_from_talk_before_those_of_a_large_import(
    agent, model, tmp_path, monkeypatch
):
    monkeypatch.setattr("everthread.features.consolidation.unconsolidated.FACTS_A_RUN", 2)
    old = [(f"I own thing{number}x", f"The owner owns thing{number}x.") for number in range(14)]
    model.default["extract"] = finds(TEA, *old)
    agent.memory.import_file(write_history(tmp_path / "old.jsonl", *(said for said, _ in old)))
    agent.work()
    agent.ask(TEA[0])
    mine(agent)

    def read():
        return set(
            re.findall(r"source: (.*?)\)", "".join(map(text_of, model.asked("consolidate"))))
        )

    agent.night.run()
    assert TEA[0] in read() and len(read()) < 15
    agent.night.run()
    assert (len(read()), agent.night.run()) == (15, [])


def test_the_estimate_for_a_large_import_comes_true(model, open_agent, tmp_path):
    model.default["extract"] = '{"facts": []}' + " Thinking aloud." * 1_500
    agent = open_agent(budget__tokens_per_day=150_000, model__prices={"input": 1, "output": 4})
    lines = (f"Line {number} tells of the river and of work." * 8 for number in range(400))
    agent.memory.import_files([write_history(tmp_path / "big.jsonl", *lines)], wait=False)
    first = agent.memory.extraction_estimate()
    assert first.days > 1 and first.dollars
    agent.memory.permit_extraction()

    def spent(field):
        return sum(map(field, (r for r in agent.memory.usage.by_day() if r.purpose == "backlog")))

    def tokens():
        return spent(lambda row: row.input_tokens + row.output_tokens)

    agent.work()
    left, before, days = agent.background.status().backlog, tokens(), 0
    while agent.background.status().is_behind:
        with later(days=(days := days + 1)):
            agent.work()
    assert tokens() - before == pytest.approx(left.tokens, rel=0.15)
    assert abs(days - left.days) <= 1


def test_an_import_without_extraction_reaches_no_background_job(model, open_agent, cli, tmp_path):
    diary = [f"Dear diary {number}: Anna Zebrowska has a {BAD}.{FILLER}" for number in range(12)]
    cli("import", write_history(tmp_path / "main.jsonl", *diary), "--no-extract")
    (note := tmp_path / "note.md").write_text(f"Anna Zebrowska hid the {BAD}.")
    cli("import", note, "--no-extract")
    anna = {"entities": [{"name": "Anna", "type": "person", "qualifier": "sister"}]}
    sister = [(f"Anna {what}", f"Anna {what}.", anna) for what in ("sings", "paints")]
    model.default["extract"] = finds(ACME, *sister)
    cli("import", write_history(tmp_path / "other.jsonl", ACME[0]), "--extract")
    model.will(json.dumps({"moves": [{"recall": "Anna diary"}]}), purpose="think")
    agent = open_agent(**SMALL | {"recall__enabled": True}, shelf__quiet_seconds=0.001)
    for text in ("Anna sings", "Anna paints", "More", "And more", "Yet more"):
        agent.ask(text + FILLER)
    turns = len(model.requests)
    mine(agent)
    agent.night.run()
    agent.night.think()
    agent.shelf.topics.slice()
    asked = list(model.requests)[turns:]
    kinds = {"extract", "observe", "slice", "portrait", "consolidate", "think"}
    assert kinds <= set(map(purpose_of, asked)) and ACME[1] in facts(agent)
    assert not re.search(f"{BAD}|Zebrowska|Dear diary", "".join(map(text_of, asked)))
    assert "13 that you chose to keep from the model" in cli("extract").err


def test_talk_in_a_long_imported_thread_is_observed_at_once(
    model, open_agent, tmp_path, monkeypatch
):
    monkeypatch.setattr("everthread.memory.observations.keeper.IMPORTED_TOKENS", 500)
    model.default["observe"] = lambda request: summarise(request, 1, 4)
    agent = open_agent(**SMALL, memory__facts=False)
    lines = (f"Old{number}x{FILLER}" for number in range(100))
    agent.memory.import_files([write_history(tmp_path / "main.jsonl", *lines)], extract=True)
    for number in range(4):
        agent.ask(f"New{number}x{FILLER}")
    agent.work()
    assert [word in log(agent) for word in ("Old0x", "Old99x", "New0x")] == [False, True, True]
