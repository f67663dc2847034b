from types import SimpleNamespace

from hypothesis import example, given
from hypothesis import strategies as st

from everthread.memory.search.twins import group_twins

WORDS = [
    "ox",
    "cat",
    "fern",
    "melon",
    "rocket",
    "granit",
    "lantern",
    "tea",
    "plum",
    "fig",
    "walnut",
    "hotel",
]


@given(st.lists(st.sets(st.sampled_from(WORDS), min_size=2), max_size=12))
@example([set(WORDS[:10]), set(WORDS[:10]) - {"lantern", "granit", "rocket"}])
def test_a_message_joins_the_first_group_with_which_it_shares_seven_words_in_ten(messages):
    expected = []
    for words in messages:
        alike = [each for each in expected if len(words & each[0]) >= 0.7 * len(words | each[0])]
        if alike:
            alike[0].append(words)
        else:
            expected.append([words])
    said = [SimpleNamespace(text=" ".join(each), position=1, speaker="user") for each in messages]
    groups = [[set(each.text.split()) for each in group.members] for group in group_twins(said)]
    assert groups == expected
