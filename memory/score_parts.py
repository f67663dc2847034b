"""A hit's score, told in plain words. Signals that mean the same to a reader count as one."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

_LEAST_POINTS = 0.05
_REASONS = {
    "has the question's words": "words kindred_words words_in_long_reply",
    "has the number or code that was asked for": "code",
    "answers a question on the subject": "question_answered",
    "the messages around it have the question's words": "words_in_exchange words_in_stretch",
    "how close it is in meaning": "meaning",
    "how close the messages around it are in meaning": (
        "meaning_before meaning_in_exchange meaning_in_stretch meaning_in_its_reply reply_to_match"
    ),
    "how like the best matches it is": "like_the_leaders",
    "how much it repeats the message before": "echo",
    "is by or about the one who was asked about": "speaker first_named",
    "is from a chat without the one who was asked about": "strangers",
    "was said at or near the time asked about": "said_in_period said_near_period",
    "speaks of the time asked about": "refers_to_period",
    "tells when": "tells_when",
    "its length": "length",
    "asks, and tells nothing": "is_question bare_question",
    "gives the kind of detail that was asked for": "tells_detail",
    "states a preference of yours": "preference_for_advice preference_on_subject",
    "states an instruction of yours": "instruction_for_advice instruction_on_subject",
    "is small talk": "pleasantry",
    "is a reply of the agent's": "reply reply_asked_for reply_for_list reply_for_advice",
    "is this same question, asked before": "asked_before",
    "was found by a name or another search": "other_arms",
    "is a fact or a summary": "distilled",
    "how well it answers, on a closer reading": "cross_encoder",
    "replaces an outdated match": "succeeds",
    "is no longer true": "superseded",
}
_REASON_OF = {name: reason for reason, names in _REASONS.items() for name in names.split()}


@dataclass(frozen=True)
class ScorePart:
    """What one reason adds to a score, or takes from it."""

    reason: str
    points: float


def score_parts(signals: Mapping[str, float]) -> list[ScorePart]:
    """The parts that matter, the largest gain first."""
    points = defaultdict[str, float](float)
    for name, value in signals.items():
        points[_REASON_OF.get(name, name.replace("_", " "))] += value
    parts = (ScorePart(*each) for each in points.items() if abs(each[1]) >= _LEAST_POINTS)
    return sorted(parts, key=lambda part: -part.points)
