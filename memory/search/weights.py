"""What each signal is worth. `python -m benchmarks.recall.fit` writes this file."""

FITTED = {
    "words": 2.07,
    "kindred_words": 3.22,
    "question_answered": 1.76,
    "words_in_exchange": 1.57,
    "words_in_stretch": 2.34,
    "meaning": 0.39,
    "meaning_before": 0.05,
    "meaning_in_exchange": 0.29,
    "meaning_in_stretch": 0.42,
    "echo": -0.75,
    "speaker": 2.71,
    "first_named": 0.9,
    "said_in_period": 0.82,
    "said_near_period": 1.77,
    "refers_to_period": 1.26,
    "tells_when": 1.52,
    "length": 0.15,
    "is_question": -0.55,
    "tells_detail": 1.27,
}
CROSS_ENCODER = 0.58
