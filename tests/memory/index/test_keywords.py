from itertools import count

import pytest
from helpers import write_history
from hypothesis import given, settings
from hypothesis import strategies as st

from everthread.memory.index import keywords
from everthread.memory.index.keywords import KEYWORD_BACKENDS
from everthread.memory.index.terms import terms_of
from everthread.memory.projections import PROJECTIONS
from everthread.record.database import Record
from everthread.record.storing import Draft, store

WORDS = [
    "dog",
    "dogs",
    "running",
    "ran",
    "собака",
    "собакой",
    "写代码",
    "python",
    "café",
    "cafe",
    "4417",
    "OR",
    "NEAR",
    "tea",
]
TEXTS = st.lists(st.sampled_from(WORDS), min_size=1, max_size=9).map(" ".join)


@pytest.fixture
def record_of(tmp_path):
    numbers, records = count(), []

    def make(texts):
        records.append(Record(tmp_path / f"{next(numbers)}.db", PROJECTIONS))
        with records[-1].write() as db:
            keywords.rebuild(db)
            store(db, [Draft("document", text, "external") for text in texts])
        return records[-1]

    yield make
    for record in records:
        record.close()


@pytest.mark.parametrize("backend", KEYWORD_BACKENDS)
@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("У нас появилась собака", "собакой"),
        ("我用Python写代码", "Python"),
        ("我用Python写代码", "代码"),
        ("東京でラーメンを食べた", "ラーメン"),
        ("Wir haben die Kinder abgeholt", "Wo ist das Kind?"),
        ("Ayer compramos fruta en el mercado", "comprar"),
        ("She was running late", "runs"),
        ("Meet me at the café", "CAFE"),
    ],
)
def test_another_form_of_a_word_is_found_by_keyword(open_agent, tmp_path, backend, stored, asked):
    memory = open_agent(
        recall__keyword_backend=backend, recall__arms=["keyword"], recall__effort="fast"
    ).memory
    memory.import_file(write_history(tmp_path / "h.jsonl", "Buy milk", stored, "It may rain"))
    best = memory.recall(asked, limit=1)[0]
    assert (best.text, best.arms) == (stored, {"keyword": 1})


@settings(max_examples=25)
@given(st.lists(TEXTS, min_size=1, max_size=12), TEXTS)
def test_both_back_ends_give_the_same_ranking(record_of, texts, query):
    record, terms = record_of(texts), list(dict.fromkeys(terms_of(query)))
    fts5, reference = (dict(backend(record).search(terms)) for backend in KEYWORD_BACKENDS.values())
    assert fts5 == pytest.approx(reference, rel=1e-6)
    in_order = [reference[item_id] for item_id in fts5]
    assert in_order == pytest.approx(sorted(in_order, reverse=True), rel=1e-6)


def test_operators_and_quotes_in_a_query_are_text(memory, tmp_path, caplog):
    texts = ["The shop is near the station", "Tea or coffee", "Buy milk", "It may rain"]
    memory.import_file(write_history(tmp_path / "h.jsonl", *texts))
    for query in ['"station', "station*", "NEAR(station", "-station", "terms:station", "^station)"]:
        best = memory.recall(query, limit=1)[0]
        assert (best.text, best.arms["keyword"]) == (texts[0], 1)
    found = memory.recall("coffee NOT milk", limit=4)
    assert {hit.text for hit in found if "keyword" in hit.arms} == {texts[1], texts[2]}
    assert not caplog.records


def test_no_text_can_break_a_keyword_query(record_of):
    search = KEYWORD_BACKENDS["fts5"](record_of(["a needle", "hay", "more hay"]))

    @given(st.text(st.one_of(st.sampled_from("\"'*^:(){}+- "), st.characters())))
    def finds_the_needle(noise):
        assert 1 in dict(search.search(terms_of(f"{noise} needle")))

    finds_the_needle()
