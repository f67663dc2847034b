"""Which windows are never read, and what is taken out of the text of the others."""

import re
from collections.abc import Iterable

from ....memory.secrets import holds_secret, redact

_GUARDED = re.compile(
    r"1password|bitwarden|keepass|lastpass|dashlane|enpass|nordpass|proton ?pass|roboform"
    r"|keeper ?(?:password|security)|strongbox|keychain|seahorse|kwallet|gnome-secrets|qtpass"
    r"|authenticator|authy\b|pinentry|askpass|gcr-prompter|polkit|credential|securityagent"
    r"|password ?(?:manager|safe)|\bpasswords\b|about:logins|tor browser"
    # Its own windows would bring back what was forgotten, and answer a question with itself.
    r"|everthread companion|· everthread\b",
    re.IGNORECASE,
)
_PRIVATE = re.compile(
    r"in[ck][oó]gnito|inprivate|private (?:browsing|window)|\(private\)|privater modus"
    r"|navigation privée|navegaci[oó]n privada|navega[cç][aã]o (?:privativa|anônima)|anonima"
    r"|инкогнито|приватный просмотр|无痕|隐私浏览|シークレット|プライベートブラウジング",
    re.IGNORECASE,
)
_OWN_COMMAND = re.compile(
    r"everthread (?:\S+ ){0,3}(?:ask|chat|recall|forget|token)\b|what is ticked"
)
_BROWSER = re.compile(r"chrom|firefox|edge|brave|opera|vivaldi|safari|librewolf", re.IGNORECASE)
# OCR misreads a key's letters, after which no provider's pattern fits it.
_KEY_LIKE = re.compile(r"(?=\S*\d\S*\d)(?=\S*[A-Za-z])[A-Za-z0-9+_=]{20,}\S*")
_LONG_WORD = re.compile(r"\S{10,}")
_SWITCH = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])")
_LEAST_SWITCHES = 5
_CARD = re.compile(r"(?<!\d)\d{4}(?:[ -]?\d){9,15}(?!\d)")
_LABELLED = re.compile(
    r"((?:pass(?:word|wd|phrase)|secret|token|api[ _-]?key|cvv|cvc)\w*[\"']? ?[:=]"
    r"|(?:verification|security|login|one-time|recovery) code(?: is)?:?(?= ?\d)).+",
    re.IGNORECASE,
)


def is_off_limits(app: str, title: str, never: Iterable[str]) -> bool:
    """Whether a window is a password manager's, private, listed, or of an unknown application."""
    name = f"{app}\n{title}"
    is_listed = any(each.casefold() in name.casefold() for each in never)
    return not app or is_listed or bool(_GUARDED.search(name)) or says_private(title)


def is_browser(app: str) -> bool:
    return bool(_BROWSER.search(app))


def says_private(text: str) -> bool:
    return bool(_PRIVATE.search(text))


def shows_everthread(text: str) -> bool:
    """Whether it is a terminal with a chat, a token, or the very text that `forget` is to erase."""
    return bool(_OWN_COMMAND.search(text))


def without_secrets(text: str) -> str:
    """Stricter than for a chat: nobody chose to say this, and a lost line costs little."""
    lines = ("[redacted]" if _looks_random(x) else x for x in redact(text).split("\n"))
    text = _LABELLED.sub(r"\1 [redacted]", "\n".join(lines))
    text = _CARD.sub("[redacted]", _KEY_LIKE.sub("[redacted]", text))
    return "\n".join("[redacted]" if holds_secret(line) else line for line in text.split("\n"))


def _looks_random(line: str) -> bool:
    """Whether a word keeps switching case or to digits. OCR splits keys, so its whole line goes."""
    return any(
        len(_SWITCH.findall(word)) >= max(_LEAST_SWITCHES, len(word) / 8)
        for word in _LONG_WORD.findall(line)
    )
