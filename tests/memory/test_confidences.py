import pytest

from everthread.memory.confidences import confided_spans


@pytest.mark.parametrize(
    ("text", "confided"),
    [
        ("Hi. between us i quit. Nobody knows.", "between us i quit. Nobody knows."),
        ("Keep this to yourself: I quit. btw what time is it", "Keep this to yourself: I quit."),
        ("Hi. I quit. Please don't tell anyone.\n\nDinner?", "I quit. Please don't tell anyone."),
        ("Jo said in confidence that she quit.", "Jo said in confidence that she quit."),
        ("Между нами, я уволилась.", "Между нами, я уволилась."),
        ("Between us we have three cars.", ""),
        ("We split the bill between us.", ""),
        ("Leo is growing in confidence.", ""),
        ("Don't tell me the ending.", ""),
        ("This is private land, so keep out.", ""),
    ],
)
def test_a_confidence_is_known_by_the_words_that_ask_for_one(text, confided):
    assert "".join(text[a:b].strip() for a, b in confided_spans(text)) == confided
