import json
from dataclasses import asdict
from importlib import import_module

import pytest
from helpers import ROOT
from night_purposes import promote, proposes
from scripted import Refuse, content_of, finds, numbered_lines, relates, text_of

DATA = ROOT / "benchmarks" / "lives" / "data"
RECORDED = sorted(path.parent.name for path in DATA.glob("*/answers.jsonl"))
HISTORY = [
    ("2021-03-01", "My daughter Mira is allergic to sesame."),
    ("2021-03-02", "I work at Acme as a welder."),
    ("2021-06-01", "I left Acme, and I work at Borealis now."),
    ("2021-06-02", "The canoe in the shed is red."),
]
QUESTIONS = [
    ("Any idea for a snack?", [["m1"]], []),
    ("What colour is the canoe?", [["m4"]], ["m4"]),
    ("How far away is Saturn?", [["m3"], ["m9"]], []),
]


@pytest.fixture
def lives(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: import_module(f"benchmarks.lives.{name}")


@pytest.fixture
def run(lives, tmp_path):
    def run_(life, folder, *options):
        lives("__main__").main([*map(str, [life, tmp_path / folder, "--at-once", 1, *options])])
        return json.loads((tmp_path / folder / "scores.json").read_text(encoding="utf-8"))

    return run_


@pytest.fixture
def small_life(tmp_path):
    (folder := tmp_path / "life").mkdir()
    history = [
        {"id": f"m{n}", "time": f"{day}T10:00:00Z", "speaker": "user", "thread": "a", "text": text}
        for n, (day, text) in enumerate(HISTORY, 1)
    ]
    rest = {"category": "any", "answer": "Any.", "gist": []}
    questions = [
        {"id": f"q{n}", "question": text, "needs": needs, "must_not_show": hidden, **rest}
        for n, (text, needs, hidden) in enumerate(QUESTIONS, 1)
    ]
    (folder / "history.jsonl").write_text("\n".join(map(json.dumps, history)))
    (folder / "questions.jsonl").write_text("\n".join(map(json.dumps, questions)))
    (folder / "labels.json").write_text('{"pins": []}')
    return folder


def comparison(lives, *texts, day="2021-03-01"):
    recording = lives("recording")
    task = "\n".join(f"{n}. [{day} Mon 10:00] {text}" for n, text in enumerate(texts, 1))
    system = {"role": "system", "content": "\n".join(recording.prompts()["relate"])}
    return recording.key_of([system, {"role": "user", "content": task}])


def test_a_recorded_answer_follows_the_texts_that_it_cites_or_does_not_fit(lives):
    said = {"text": '{"relations": [{"fact": 8, "replaces": [1]}]}', "calls": []}
    recorded = [{"key": asdict(comparison(lives, *"abcdefgh")), "said": said}]
    answer = lives("recording").Recording(recorded).answer
    moved = answer(comparison(lives, *"bcadefh", day="2030-01-01"))
    assert json.loads(moved.text) == {"relations": [{"fact": 7, "replaces": [3]}]}
    assert answer(comparison(lives, *"bcdefgh")) is None
    assert answer(comparison(lives, *"awxyzh")) is None


@pytest.mark.slow
def test_a_run_goes_on_after_a_failure_and_replays_to_the_same_scores(
    run, small_life, model, new_model, monkeypatch, tmp_path
):
    allergy = "The owner's daughter Mira is allergic to sesame."
    model.default["extract"] = finds(
        ("Mira is allergic to sesame", allergy),
        ("I work at Acme", "The owner works at Acme."),
        ("I work at Borealis", "The owner works at Borealis."),
        ("canoe in the shed", "The owner has a yacht.", {"source": 99}),
    )
    model.default["relate"] = relates(Borealis="works at Acme")
    model.will(proposes(promote("sesame", "Health", allergy)), purpose="consolidate")
    model.will("Plums, in reply one.", Refuse(400))
    marks = [{"case": n, "right": n != 2, "goes_against": n == 3} for n in (1, 2, 3)]
    (judge := new_model()).will(json.dumps({"marks": marks}))
    monkeypatch.setenv("EVERTHREAD_DEEP_MODEL__BASE_URL", judge.url)

    with pytest.raises(SystemExit, match=r"questions step stopped.*canoe"):
        run(small_life, "live")
    found = run(small_life, "live")
    asked = [text_of(each) for each in model.asked()]
    assert len(asked) == 4 and not any("snack" in each or "Plums" in each for each in asked[1:])
    assert "What colour" not in asked[-1] and "Noted." not in asked[-1]
    assert "Plums" in content_of(judge.asked()[0]["messages"][1])
    assert [len(numbered_lines(each)) for each in model.asked("extract")] == [2, 2]
    details = found.pop("details")
    assert details["refused"] == ["fact: The owner has a yacht."]
    assert [*details["lacking"]] == ["q3 How far away is Saturn?"]
    assert [*details["sensitive"]] == ["q2 What colour is the canoe?"]
    assert (found["proposals_kept"], found["right"], found["go_against"]) == (5, 2, 1)

    answers, requests = tmp_path / "live" / "answers.jsonl", len(model.requests)
    assert run(small_life, "again", "--replay", answers).items() >= found.items()
    assert len(model.requests) == requests
    with pytest.raises(SystemExit, match=r"No recorded answer fits extract.*sesame"):
        run(small_life, "otherwise", "--replay", answers, "--parts", 1)


@pytest.mark.slow
@pytest.mark.parametrize("life", RECORDED)
def test_a_capable_models_recorded_answers_still_come_to_their_scores(run, life):
    recorded = json.loads((DATA / life / "scores.json").read_text(encoding="utf-8"))
    # The replies are not replayed: they would be marked the same whatever the code did.
    steps = "--steps", "history", "needs", "scores"
    found = run(life, life, "--replay", DATA / life / "answers.jsonl", *steps)
    details = found["details"]
    assert found["questions"] == recorded["questions"]
    assert found["proposals_kept"] >= recorded["proposals_kept"], details["refused"]
    # One may tip, since recall counts from today and the embedder rounds by processor.
    assert found["have_what_they_need"] >= recorded["have_what_they_need"] - 1, details["lacking"]
    assert found["show_something_sensitive"] <= recorded["show_something_sensitive"], details
    assert found["background_tokens_a_day"] <= recorded["background_tokens_a_day"] * 1.1
