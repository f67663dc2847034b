from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from everthread.memory.index.terms import terms_of
from everthread.memory.search import cues
from everthread.memory.search.periods import period_asked
from everthread.memory.search.signals import find_terms

NOW = datetime(2024, 10, 16, 15, tzinfo=UTC)
WORDS = (
    "hiking hike tried try café Собака собакой ёжик ежик 我用Python写代码 python 4417 cat scatter"
)
TEXTS = st.lists(st.sampled_from(WORDS.split()), max_size=5).map(" ".join)


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("last spring", "2024-03-01", "2024-06-01"),
        ("прошлым летом", "2024-06-01", "2024-09-01"),
        ("что было весной?", "2024-03-01", "2024-06-01"),
        ("в марте", "2024-03-01", "2024-04-01"),
        ("в декабре", "2023-12-01", "2024-01-01"),
        ("на прошлой неделе", "2024-10-07", "2024-10-14"),
        ("on 7 May, 2023", "2023-05-07", "2023-05-08"),
        ("two days ago", "2024-10-14", "2024-10-15"),
        ("next month", "2024-11-01", "2024-12-01"),
        ("我昨天做了什么", "2024-10-15", "2024-10-16"),
    ],
)
def test_a_date_in_words_is_read(text, start, end):
    period = [moment.date() for moment in period_asked(text, NOW)]
    assert period == [date.fromisoformat(start), date.fromisoformat(end)]


@pytest.mark.parametrize("text", ["We sat down", "May I ask?", "Flat 42 a", "the 31st of June"])
def test_no_date_is_seen_where_there_is_none(text):
    assert period_asked(text, NOW) is None


@pytest.mark.parametrize(
    ("text", "role"),
    [
        ("Do you remember where I parked?", "user"),
        ("What did you tell me about tax?", "assistant"),
        ("Ты помнишь, где я жил?", "user"),
        ("Что ты мне советовал?", "assistant"),
        ("Where is the station?", None),
    ],
)
def test_whose_words_are_asked_for(text, role):
    assert cues.role_asked_about(text) == role


def test_only_a_question_that_leans_on_the_last_is_a_follow_up():
    leaning = ["Why?", "And where does she work?", "А сколько это стоило?", "那是什么时候？"]
    standing = [
        "Where does Anna work?",
        "Thanks!",
        "аллергия",
        "钥匙",
        "Is it true that my dentist moved to Leeds?",
    ]
    assert list(filter(cues.is_follow_up, leaning + standing)) == leaning


@given(TEXTS, st.lists(TEXTS, min_size=1, max_size=4))
def test_the_quick_matcher_agrees_with_the_index(query, texts):
    terms = terms_of(query)
    expected = [[term in terms_of(text) for text in texts] for term in terms]
    assert find_terms(terms, texts)[0].tolist() == expected
