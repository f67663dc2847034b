import json
import sys

import pytest
from helpers import ROOT, write_history
from scripted import Refuse, Say, text_of

CHAT = {
    "speaker_a": "Ida",
    "session_1_date_time": "9:05 am on 2 March, 2021",
    "session_1": [{"speaker": "Ida", "dia_id": "D1:1", "text": "I bought a red canoe."}],
}
ASKED = [
    {"question": "What did Ida buy?", "answer": "a red canoe", "category": 4},
    {"question": "When did Ida buy it?", "answer": 2021, "category": 2},
    {"question": "What did Jo buy?", "adversarial_answer": "a canoe", "category": 5},
]
SESSIONS = {
    "question_id": "q1_abs",
    "question_type": "single-session-user",
    "question": "What is my cat called?",
    "answer": "Not mentioned.",
    "question_date": "2021/03/05 (Fri) 10:00",
    "haystack_dates": ["2021/03/02 (Tue) 09:05"],
    "haystack_sessions": [[{"role": "user", "content": "I bought a red canoe."}]],
}


@pytest.mark.slow
def test_it_shows_the_cost_first_and_goes_on_after_a_failure(model, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.answers.__main__ import arguments, main

    data = tmp_path / "data.json"
    data.write_text(json.dumps([{"sample_id": "s", "conversation": CHAT, "qa": ASKED}, SESSIONS]))

    def run(*options):
        monkeypatch.setattr(sys, "argv", ["", str(data), "--out", str(tmp_path / "o"), *options])
        main(arguments())

    with pytest.raises(SystemExit, match="--yes"):
        run()
    assert "3 questions are left" in capsys.readouterr().err and not model.asked()
    model.will("A canoe, in reply one.", "RIGHT", Refuse(400))
    with pytest.raises(SystemExit, match="again"):
        run("--yes")
    assert "red canoe" in text_of(model.asked()[0]) and "reply one" not in model.prompt
    model.will("Never.", "WRONG", "I do not know.", "Hm.")
    run("--yes")
    assert "| all | 3 | 0.333 | 1 |" in capsys.readouterr().out


@pytest.mark.slow
def test_a_folder_of_chats_is_sampled_and_marked_by_rubric(model, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.answers.__main__ import arguments, main

    write_history(tmp_path / "chat.jsonl", "I bought a red canoe.", "Then I bought a paddle.")
    asked = [
        *[{"question": "What came first?", "rubric": ["a", "b"], "category": "event_ordering"}] * 3,
        {"question": "What is my cat called?", "rubric": ["Unknown"], "category": "abstention"},
    ]
    (tmp_path / "chat.questions.jsonl").write_text("\n".join(map(json.dumps, asked)))
    options = ["--out", str(tmp_path / "o"), "--sample", "2", "--yes"]
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path), *options])
    searching = Say(calls=[("memory_search", {"queries": ["bought"], "mode": "all"})])
    model.will(searching, "The canoe.", "Half.\nMARKS: 1, 0.5", "No idea.", "MARKS: 1, 1")
    main(arguments())
    assert "2 messages, oldest first" in text_of(model.asked()[1])
    assert '"in_order": true' in text_of(model.asked()[2])
    assert capsys.readouterr().out.splitlines()[2:] == [
        "| abstention | 1 | 0.000 | 1 | 0.00 |",  # Two marks for one point are no verdict.
        "| event_ordering | 1 | 0.750 | 0 | 1.00 |",
        "| all | 2 | 0.375 | 1 | 0.50 |",
    ]
