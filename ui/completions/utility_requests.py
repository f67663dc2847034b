"""Tells the owner's messages from what a client asks for itself: titles, tags, summaries.

The protocol does not mark these. A message taken for one is answered and not remembered, so the
patterns are narrow.
"""

import re
from collections.abc import Sequence

from .request import ChatRequest, unwrapped

_END_CHARS = 300
_QUOTED_CHARS = 80
_SYSTEM_OPENING_CHARS = 200

# "this conversation", but not "the conversation with my mother" or "the chat app".
_THIS_CHAT = (
    r"\b(?:the|this|our|following|above|previous|preceding|a|user's) "
    r"(?:chat conversation|conversation|chat)(?: history| thread| session)?"
    r"(?=\s*(?:$|[.,:;!?(\n])| (?:above|below|so far|based|in \w+ (?:words|to|or)|using|without"
    r"|a (?:\w+ )?(?:name|title)|into|that (?:starts|begins|follows|is \d\S*))\b)"
)
_TITLE = r"(?:titles?|headline|a (?:short |concise )?name)\b"
_MAKE = (
    r"\b(?:generat|creat|writ|provid|giv|suggest|summari[sz]|mak|produc|come up with|reply with)\w*"
)
_SAME_SENTENCE = r"[^.!?\n]{0,120}"
_ASKS_FOR_A_TITLE = re.compile(
    "|".join(
        [
            rf"{_MAKE}{_SAME_SENTENCE}\b{_TITLE}{_SAME_SENTENCE}{_THIS_CHAT}",
            rf"{_THIS_CHAT}{_SAME_SENTENCE}{_MAKE}{_SAME_SENTENCE}\b{_TITLE}",
            rf"{_MAKE} {_THIS_CHAT}{_SAME_SENTENCE}\b{_TITLE}",
            rf"{_MAKE}{_SAME_SENTENCE}\b(?:chat|conversation) (?:titles?|name)\b",
            r"\bas a title for the (?:following prompt|previous query)",
            r"\byou are an? (?:\w+ )?(?:title generator|(?:chat|conversation) naming)",
            r"(?:这句话|对话|会话)[^。\n]{0,40}(?:简要主题|标题)",
            r"(?:заголовок|название)[^.!?\n]{0,60} (?:этого|нашего) (?:чата|разговора|диалога)",
        ]
    ),
    re.IGNORECASE,
)
_SUBJECT_OF_A_TASK = re.compile(r"<chat_history>|<type>|### Chat History")
_LABEL = re.compile(
    r"\b(?:title|tags|titel|titre|t[ií]tulo|titolo|заголов)|标题|タイトル|제목", re.I
)


def is_errand(request: ChatRequest, last_turn: Sequence[str] = ()) -> bool:
    """`last_turn` is the thread's newest message and its reply."""
    spoken = [each for each in request.messages if not each.is_system]
    last = request.messages[-1]
    if last.is_system and spoken and spoken[-1].role == "assistant":
        return True  # An instruction about the chat, with nothing new from the owner.
    text = unwrapped(spoken[-1].text)[0].strip() if spoken else ""
    if text.startswith("### Task:") and _SUBJECT_OF_A_TASK.search(text):
        return True
    quoted = [each[:_QUOTED_CHARS] for each in last_turn]
    if len(spoken) == 1 and quoted and all(each in text for each in quoted):
        asked = request.instructions[:_SYSTEM_OPENING_CHARS] + text.partition(quoted[0])[0]
        if _LABEL.search(asked):  # A template of the owner's own, in whatever words.
            return True
    # A persona may mention titles too, but not in its first sentences.
    ends = [text[:_END_CHARS], text[-_END_CHARS:], request.instructions[:_SYSTEM_OPENING_CHARS]]
    return any(map(_ASKS_FOR_A_TITLE.search, ends))
