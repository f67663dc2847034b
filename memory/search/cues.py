"""Words that tell what kind of thing a text asks or says. Where none is known, no cue is given."""

import re

from ...record.items import Role
from ..index.terms import is_unspaced, telling_terms

QUESTION_MARKS = ("?", "？", "؟")
_PLEASANTRY_CHARS = 200


def _any_of(words: str, unspaced: str = "") -> re.Pattern[str]:
    spaced = rf"\b(?:{words})\b"
    return re.compile(f"{spaced}|{unspaced}" if unspaced else spaced, re.IGNORECASE)


_PLEASANTRY = _any_of(
    r"how(?: are|['’]re| r) (?:you|u|things)(?: doing)?(?: today)?|how['’]?s it going"
    r"|what['’]?s up|(?:good )?(?:morning|afternoon|evening|night)"
    r"|(?:hi|hello|hey+)(?: there| again)?"
    r"|(?:thanks?|thank you|thx)(?: a lot| so much| very much| again)?|ok(?:ay)?|got it|cool|great"
    r"|nice|perfect|lol|(?:ha){2,}|(?:good)?bye|see you(?: later| soon| tomorrow)?|cheers"
    r"|привет(?:ик)?|здравствуй(?:те)?|добр(?:ое утро|ый день|ый вечер)|спокойной ночи|пока"
    r"|как (?:дела|ты|жизнь)|(?:большое )?спасибо(?: большое)?|спс|ок(?:ей)?|ладно|понятно|ясно"
    r"|хорошо|отлично|супер|до (?:завтра|свидания|встречи)"
    r"|hola|gracias|adiós|buenos días|hallo|danke|tschüss|guten (?:morgen|tag|abend)|bonjour"
    r"|salut|merci|ciao|grazie|olá|obrigad[oa]|안녕(?:하세요)?|감사합니다",
    "[你您]好[吗呀啊]?|早上好|晚上好|晚安|谢谢你?|再见|好的|こんにちは|おはよう|ありがとう",
)
_CARRIES_ON = re.compile(
    r"\W*(?:(?:and|but|so|what about|how about|а|и|но|und|et|y)\b|那|还有)", re.I
)
_POINTS_BACK = _any_of(
    "that|it|its|there|then|he|him|his|she|her|they|them|their|those"
    "|это|этого|этом|там|туда|тогда|он|она|они|его|е[её]|их|ему|ей|им|не[её]|него|них",
    "[那他她它]|呢",
)
_AGENT_SAID = _any_of(
    r"(?:did|have|had) (?:you|u)"
    r"|your (?:advice|tips?|suggestions?|recommendations?|ideas?|answer|plan)"
    r"|(?:you|u) (?:said|told|gave|wrote|made|sent|\w{3,}ed)"
    r"|ты (?:(?!я )\w+ ){0,2}\w+ла?|тво(?!р)\w+",
    "你(?:之前|上次)?(?:说|推荐|建议|告诉|给)",
)
_OWNER = _any_of(
    r"i|my|me|mine|we|our|us|я|мне|меня|мной|мо(?:й|я|[её]|и|ю|ей|его|ему|[её]м|их|им)|мы|нас|нам"
    r"|наш\w{0,3}|ich|mein\w{0,2}|je|mon|mes|yo|mis?",
    "我|私",
)
ASKS_HOW_TO = _any_of("how (?:do|can|could|should|would) (?:i|we)|как (?:мне|нам)", "怎么|如何")
"""Such a question says "I", and is seldom about the owner."""
ASKS_WHEN = _any_of(
    "when|how long|(?:what|which) (?:date|day|month|year)|когда|как давно|какого числа"
    "|wann|quand|cuándo|quando",
    "什么时候|哪天|多久|いつ",
)
ASKS_DETAIL = _any_of(
    r"which|where|who|whose|names?|called|how (?:many|much)|где|куда|кто|кем|кому|сколько|зовут"
    r"|како[йм]|кака[яю]|wo|wer|où|qui|dónde|quién",
    "[哪谁几]|多少",
)
TELLS_TIME = _any_of(
    r"yesterday|today|tomorrow|tonight|ago|last|next|recently|just|since|weekend|weeks?|months?"
    r"|years?|\w{3,6}day|(?:поза)?вчера|(?:после)?завтра|сегодня|назад|недавно|прошл\w+"
    r"|следующ\w+|недел\w+|месяц\w*|выходн\w+|gestern|heute|hier|demain|ayer|hoy|mañana|ieri",
    "[昨今明前]天|[上下]个?[周月]|[去明]年",
)
TELLS_DETAIL = re.compile(r"[a-zа-яё,] [\"«A-ZА-ЯЁ]\w|\d")
"""A name, a title or a number."""


def is_pleasantry(text: str) -> bool:
    """A greeting, thanks or a bare emoji."""
    return len(text) < _PLEASANTRY_CHARS and not any(map(str.isalnum, _PLEASANTRY.sub("", text)))


def is_follow_up(text: str) -> bool:
    """Whether it cannot be understood without what came before it."""
    # Without spaces, a word and the particles around it give about six terms.
    subject_words = sum(1 / 6 if is_unspaced(term) else 1 for term in telling_terms(text))
    most_words = 2 if _CARRIES_ON.match(text) or _POINTS_BACK.search(text) else 0
    return not is_pleasantry(text) and subject_words <= most_words


def role_asked_about(text: str) -> Role | None:
    if _AGENT_SAID.search(text):
        return "assistant"
    return "user" if _OWNER.search(text) else None
