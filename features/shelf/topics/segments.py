"""Shows a model a stretch of messages, asks where topics start, and finds those places."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from ....config.errors import InvalidOutput
from ....memory.background_model import BackgroundModel, numbered
from ....memory.index.terms import terms_of
from ....memory.quoting import as_one_line, author, stamp
from ....models.structured import read_list
from ....models.tokens import head_within
from ....record.items import Item

FRAME_TOKENS = 12
"""What a message's number, time and speaker take."""
_PROMPT = Path(__file__).with_name("slice.md").read_text(encoding="utf-8")
_TITLE_CHARS = 100
_SUMMARY_CHARS = 1_000
_KEYWORDS = 8
_READ_CHARS = 2_000


def transcript(messages: Sequence[Item], model: BackgroundModel) -> str:
    """The messages as a model is shown them. If they do not fit, the longest are cut."""
    room, most = model.reading_tokens - FRAME_TOKENS * len(messages), model.reading_tokens
    while most > 20 and sum(min(item.tokens, most) for item in messages) > room:
        most = most * 3 // 4
    lines = []
    for item in messages:
        text = head_within(item.text or "", most) + ("…" if item.tokens > most else "")
        lines.append(
            f"[{stamp(item.time, model.zone)}] {author(item, 'Assistant')}: {as_one_line(text)}"
        )
    return f"<messages>\n{numbered(lines)}\n</messages>"


class Topic(BaseModel):
    title: str
    summary: str
    keywords: list[str] = []
    quote: str = ""
    start: int | str = 0
    continues: bool = False
    worth_keeping: bool = False


@dataclass(frozen=True)
class TopicSegment:
    topic: Topic
    messages: Sequence[Item]


async def cut(
    model: BackgroundModel, messages: Sequence[Item], open_topic: str | None
) -> list[TopicSegment]:
    task = f"{transcript(messages, model)}\n\nList the topics."
    if open_topic:
        task = f"The open topic, just before these messages: {as_one_line(open_topic)}\n\n{task}"
    topics = read_list(await model.instruct(_PROMPT, task), "topics", Topic)
    found, said = [each for each in topics if each], _said(messages)
    if all(each.quote and not (each.continues or _places(each, said)) for each in found):
        raise InvalidOutput("No topic starts with words that are in the messages.")
    return place(found, messages)


def place(topics: Sequence[Topic], messages: Sequence[Item]) -> list[TopicSegment]:
    """Give every message to exactly one segment, in order, whatever numbers the model gave."""
    said = _said(messages)
    starts: dict[int, Topic] = {}
    at = 0
    for topic in topics:
        if not (topic.title.strip() and topic.summary.strip()):
            continue
        # A topic whose start cannot be found joins the one before it.
        at = next(iter(_places(topic, said)), at)
        starts[at] = _joined(starts[at], topic) if at in starts else topic
    if not starts:
        raise InvalidOutput("No topic has a title and a summary.")
    places = sorted(starts)
    bounds = zip(places, [0, *places[1:]], [*places[1:], len(messages)], strict=True)
    return [TopicSegment(_trimmed(starts[at]), messages[start:stop]) for at, start, stop in bounds]


def _said(messages: Sequence[Item]) -> list[str]:
    return [f" {' '.join(terms_of((each.text or '')[:_READ_CHARS]))} " for each in messages]


def _places(topic: Topic, said: list[str]) -> list[int]:
    """The messages that hold its quote. Its number only chooses among them."""
    words = " ".join(terms_of(topic.quote))
    hint = topic.start - 1 if isinstance(topic.start, int) else 0
    holding = [at for at, text in enumerate(said) if words and f" {words} " in text]
    return sorted(holding, key=lambda at: (not said[at].startswith(f" {words} "), abs(at - hint)))


def _joined(first: Topic, second: Topic) -> Topic:
    both = {
        "summary": f"{first.summary} {second.summary}",
        "keywords": [*first.keywords, *second.keywords],
        "worth_keeping": first.worth_keeping or second.worth_keeping,
    }
    return first.model_copy(update=both)


def _trimmed(topic: Topic) -> Topic:
    keywords = (" ".join(each.split())[:_TITLE_CHARS] for each in topic.keywords)
    short = {
        "title": " ".join(topic.title.split())[:_TITLE_CHARS],
        "summary": " ".join(topic.summary.split())[:_SUMMARY_CHARS],
        "keywords": [*dict.fromkeys(filter(None, keywords))][:_KEYWORDS],
    }
    return topic.model_copy(update=short)
