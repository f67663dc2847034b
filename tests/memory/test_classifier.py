import pytest

from everthread.config.sections import RecallSettings
from everthread.memory.classifier import SentenceClassifier
from everthread.models.encoders import Embedder

EXAMPLES = """A comment.

## food
I baked bread.
The soup needs salt.
We had fish for dinner.

## weather
It rained all day.
A storm is coming.
What a sunny morning!
"""


@pytest.fixture
def embedder(tmp_path, monkeypatch):
    monkeypatch.setattr("everthread.memory.classifier.cache_folder", lambda: tmp_path / "cache")
    return Embedder.of(RecallSettings())


@pytest.fixture
def examples(tmp_path):
    (path := tmp_path / "examples.md").write_text(EXAMPLES, encoding="utf-8")
    return path


def test_examples_in_one_language_tell_sentences_in_others(embedder, examples):
    classifier = SentenceClassifier(embedder, examples)
    kinds = classifier.classify(["Я сварил кашу.", "明天会下雪。"])
    assert kinds["food"][0] > 0.7 and kinds["weather"][1] > 0.7
    assert {label: len(each) for label, each in classifier.classify([]).items()} == {
        "food": 0,
        "weather": 0,
    }


def test_it_is_fitted_once_and_again_when_its_cache_or_examples_change(
    embedder, examples, tmp_path, monkeypatch
):
    embedded, embed = [], embedder.embed
    monkeypatch.setattr(embedder, "embed", lambda texts: embedded.append(texts) or embed(texts))

    def fits():
        SentenceClassifier(embedder, examples).direction("food")
        return len(embedded)

    assert (fits(), fits()) == (1, 1)
    (cached,) = (tmp_path / "cache" / "classifiers").iterdir()
    cached.write_bytes(cached.read_bytes()[:100])
    assert (fits(), fits()) == (2, 2)
    examples.write_text(f"{EXAMPLES}Fog again.\n", encoding="utf-8")
    assert fits() == 3
