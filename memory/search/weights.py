"""What each signal is worth. `python -m benchmarks.recall.fit` writes this file."""

FITTED = {
    "words": 2.09,
    "kindred_words": 3.26,
    "question_answered": 1.81,
    "words_in_exchange": 1.57,
    "words_in_stretch": 2.37,
    "meaning": 0.4,
    "meaning_before": 0.05,
    "meaning_in_exchange": 0.29,
    "meaning_in_stretch": 0.43,
    "echo": -0.82,
    "speaker": 2.7,
    "first_named": 0.91,
    "said_in_period": 0.86,
    "said_near_period": 1.75,
    "refers_to_period": 1.23,
    "tells_when": 1.53,
    "length": 0.15,
    "is_question": -0.54,
    "tells_detail": 1.29,
}
CROSS_ENCODER = 0.45
