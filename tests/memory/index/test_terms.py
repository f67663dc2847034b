from hypothesis import given, settings
from hypothesis import strategies as st

from everthread.memory.index import terms
from everthread.memory.index.terms import likely_languages

WORDS = "der|ich|the|Häusern|собакой|我用Python写|it’s|a_b|\u0301|\ud800|ﬁ|—| |\x1c|.".split("|")  # noqa: SIM905
TEXTS = st.lists(st.sampled_from([*WORDS, "x" * 64]) | st.text(max_size=3)).map("".join)


@settings(max_examples=400)
@given(TEXTS)
def test_the_quick_way_to_a_texts_terms_agrees_with_the_plain_one(text):
    words = [word for _, word in terms._runs(text)]
    native = terms._native_stems(words, likely_languages(words))
    plain = terms._terms(terms._runs(text))
    assert (terms.terms_of(text), terms.indexed_terms(text)) == (plain, plain + native)


@given(st.lists(TEXTS))
def test_texts_taken_together_give_the_terms_that_each_gives_alone(texts):
    alone = {term for text in texts for term in terms._terms(terms._runs(text))}
    assert set(terms.terms_of("\n".join(texts))) == alone
