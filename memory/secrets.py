"""Finds and redacts credentials in text, with the patterns of detect-secrets.

Only the patterns are used: the library's own scan would try each key against its provider.
"""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module

_PLUGINS = (
    "aws azure_storage_key basic_auth cloudant discord github_token ibm_cloud_iam "
    "ibm_cos_hmac jwt mailchimp npm sendgrid slack softlayer square_oauth stripe twilio"
)
_HAS_DIGIT = r"(?=[\w-]{0,60}\d)"
_PASSWORD = r"(?:(?i:pass(?:word|wd|phrase)|secret|token|api[ _-]?key)|[Пп]ароль|[Тт]окен|密码)"
_VALUE = r"[^\s\"'`]"
# What the library lacks: a personal agent's own keys, and passwords as they are written in prose.
_MORE = {
    "Telegram Bot Token": r"(?<!\d)\d{6,12}(?::|%3A)[\w-]{34,}",
    "API Key": rf"\b(?:sk-|[sr]k_(?:test|live)_|xai-|gsk_|pplx-|tvly-|hf_|r8_|glpat-|github_pat_"
    rf"|pypi-|lsv2_|whsec_)(?:{_HAS_DIGIT}|(?=[\w-]{{0,60}}[A-Z]))[\w-]{{20,}}|\bAIza[\w-]{{35}}",
    "Companion Token": r"\betc_(?=[\w-]{0,42}[A-Z])[\w-]{43}",
    "Bearer Token": rf"\bBearer +({_HAS_DIGIT}[\w.~+/-]{{16,}}=*)",
    "Password": rf"{_PASSWORD}(?:_\w{{1,20}})?[\"'*`]{{0,2}} ?(?:[:=：]| is )[* ]{{0,4}}[\"'`]?"
    rf"(?![\[$<{{/~]|\w+://|\d+-[a-z]+\b)(?={_VALUE}*\d)(?={_VALUE}*[A-Za-z])({_VALUE}{{6,}}[^\s\"'`.,;)])",
}
# The library finds only a private key's first line. One that was cut off has no last line.
_PRIVATE_KEY = re.compile(
    r"-{0,5} ?BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?-{0,5}"
    r"(?:(?:(?!BEGIN ).){0,16000}?END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?-{0,5}"
    r"|(?:(?:[\s>]|\\n)+[A-Za-z0-9+/=]{16,})+)"
    r"|PuTTY-User-Key-File-\d:(?:(?!PuTTY-).){0,16000}?Private-MAC: \w+",
    re.DOTALL,
)
_REST_OF_TOKEN = re.compile(r"(?:[\w+/=-]|\.(?=[\w-]))*", re.ASCII)
# Some patterns take quadratic time, so each sees two of these stretches at once.
_STRETCH = 1_000
_GUARDED = r"door|gate|alarm|safe|lock|entry|access|garage|security|key ?box|pass|t[üu]r"
_CODE_WORDS = (
    rf"\b(?:(?-i:PIN)|pin (?:is|code|number)|key[ -]?safe|lock ?box|(?:{_GUARDED})[ -]?code"
    rf"|(?:code|combination) (?:for|to|of) [^.!?]{{0,20}}(?:{_GUARDED})|geheimzahl|пин-?код"
    r"|digicode|(?:clave|código) del? (?:la )?(?:portal|puerta|alarma|caja|tarjeta))\b|暗証番号"
)
_PASSWORD_WORDS = r"pass(?:word|phrase|wort)|contraseña|mot de passe|senha|пароль|密码|비밀번호"
_CODE = re.compile(
    rf"(?:{_CODE_WORDS})[^.!?\n]{{0,40}}?\d[ -]?\d[ -]?\d"
    r"|\b(?:key ?pad|padlock|(?:the|a|our|my|wall) safe\b(?! (?:side|place|bet|way)))"
    r"[^.!?\n]{0,120}?(?<![£$€\d.,])\b(?!(?:19|20)\d\d\b)\d{4,8}\b"
    rf"|(?:{_PASSWORD_WORDS})(?:[^.!?\n]{{0,30}}?(?: is| es| ist| est| é|[:=：]))?[ 是は는]*"
    r"(?=[^\s\d]{0,30}\d)\S{5}"
    r"|\b(?:my|our|his|her|owner's|wi-?fi)(?: \w+)? pass(?:word|phrase) is \S+[.!]?$",
    re.IGNORECASE,
)


def holds_secret(text: str) -> bool:
    """Whether it plainly gives a code or a password away. It is quick, and loads nothing."""
    return bool(_CODE.search(text)) or any(
        re.search(each, text, re.ASCII) for each in _MORE.values()
    )


def find_secrets(text: str) -> list[str]:
    """The kinds of secret that the text holds."""
    return sorted({kind for _, _, kind in _spans(text)})


def redact(text: str) -> str:
    """The text with a mark, such as `[redacted API Key]`, in place of each secret."""
    kept, done = [], 0
    for start, stop, kind in sorted(_spans(text), key=lambda span: (span[0], -span[1])):
        if start >= done:
            kept += [text[done:start], f"[redacted {kind}]"]
        done = max(done, stop)
    return "".join([*kept, text[done:]])


def _spans(text: str) -> Iterator[tuple[int, int, str]]:
    for found in _PRIVATE_KEY.finditer(text):
        yield *found.span(), "Private Key"
    for kind, pattern in _patterns():
        done = 0
        for at in range(0, len(text), _STRETCH):
            for found in pattern.finditer(text, max(at, done), at + 2 * _STRETCH):
                start, stop = found.span(found.lastindex or 0)
                if stop > done:
                    # A pattern may take in a sentence's full stop, or only the start of a token.
                    rest = _REST_OF_TOKEN.match(text, start + len(text[start:stop].rstrip(".")))
                    done = rest.end() if rest else stop
                    yield start, done, kind


@cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    from detect_secrets.plugins.base import RegexBasedDetector

    patterns = [(kind, re.compile(pattern, re.ASCII)) for kind, pattern in _MORE.items()]
    for name in _PLUGINS.split():
        for each in vars(import_module(f"detect_secrets.plugins.{name}")).values():
            if RegexBasedDetector in getattr(each, "__bases__", ()):
                patterns += ((each.secret_type, pattern) for pattern in each.denylist)
    return patterns
