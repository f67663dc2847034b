import json
import sys

from helpers import ROOT, write_history

sys.path.append(str(ROOT))
from benchmarks.recall.first_request import is_shown, measure


def test_evidence_is_shown_by_half_of_it_or_400_letters():
    long = " ".join(f"word{number}" for number in range(400))
    assert is_shown("My cat is\ncalled Miso.", "Owner: …is ⏎ called Miso.")
    assert not is_shown("My cat is called Miso.", "Owner: …Miso.")
    assert is_shown(long, long[1000:1500]) and not is_shown(long, long[1000:1400])


def test_a_turn_is_scored_by_its_first_request(tmp_path):
    told = [
        {"id": "a", "text": "My dentist is Dr Okafor."},
        {"id": "b", "text": "It is snowing.", "thread": "other"},
    ]
    write_history(tmp_path / "chat.jsonl", *told)
    asked = [("fact", ["a", "b"]), ("summarization", ["a"]), ("abstention", [])]
    lines = (
        json.dumps({"question": "Who is my dentist?", "category": category, "evidence": evidence})
        for category, evidence in asked
    )
    (tmp_path / "chat.questions.jsonl").write_text("\n".join(lines))
    (result,) = measure("benchmarks.recall.turns:everthread", str(tmp_path), None, 1, None)
    assert (result.category, result.score) == ("fact", 0.5) and 10 < result.tokens < 150
