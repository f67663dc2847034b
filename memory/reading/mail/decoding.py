"""Turns the bytes, encoded headers and HTML of a mail into text."""

import re
from email.errors import HeaderParseError
from email.header import decode_header

from ....config.limits import storable
from ..text import read_html

# Mail programs write the name of a charset and use a larger one.
_SUPERSETS = {
    **dict.fromkeys(["iso-8859-1", "latin1"], "cp1252"),
    **dict.fromkeys(["gb2312", "gbk", "x-gbk"], "gb18030"),
    **dict.fromkeys(["ks_c_5601-1987", "euc-kr"], "cp949"),
    **dict.fromkeys(["shift_jis", "x-sjis", "windows-31j"], "cp932"),
    **dict.fromkeys(["tis-620", "windows-874"], "cp874"),
    "iso-2022-jp": "iso2022_jp_ext",
    "iso-8859-8-i": "iso-8859-8",
    "big5": "cp950",
}
_WORD = r"=\?[^?\s]+\?[bq]\?[^?]*\?="
_ENCODED_WORDS = re.compile(rf"{_WORD}(?:\s*{_WORD})*", re.IGNORECASE)
_BLOCKQUOTE = re.compile(r"<(/?)blockquote\b[^<>]*>", re.IGNORECASE)
# Private-use characters, which hold the place of those tags while the HTML is laid out.
_OPENS, _CLOSES = "\ue000", "\ue001"
_INVISIBLE = re.compile("[\u034f\u200b\ufeff\xad]|(?<= )\u200c")


def decoded(data: bytes, charset: str | None) -> str:
    """The text of the bytes, though their charset may be missing, unknown or wrong."""
    from bs4 import UnicodeDammit

    if not data:  # For that, the library warns that characters were lost.
        return ""
    named = (charset or "ascii").lower().partition("*")[0]
    # Mail programs often put UTF-8 under another name. ISO-2022 has only ASCII's bytes.
    first = [] if data.isascii() else ["utf-8"]
    names = [*first, _SUPERSETS.get(named, named), named]
    return UnicodeDammit(data, user_encodings=names).unicode_markup or ""


def header_text(value: str, charset: str | None = None) -> str:
    """A header's value on one line. `charset` is for one that was sent without encoding."""
    if not value.isascii():
        value = decoded(value.encode("utf-8", "surrogateescape"), charset)
    return " ".join(storable(_ENCODED_WORDS.sub(_words, value)).split())


def _words(run: re.Match[str]) -> str:
    try:
        parts = decode_header(" ".join(run[0].split()))
    except HeaderParseError:
        return run[0]
    return "".join(decoded(x, charset) if isinstance(x, bytes) else x for x, charset in parts)


def unflowed(text: str, delete_space: bool) -> str:
    """Text sent as format=flowed, with its soft line breaks taken out."""
    lines: list[list[str]] = []
    flowing_at = None
    for line in text.split("\n"):
        depth = len(line) - len(line.lstrip(">"))
        words = line[depth:].removeprefix(" ")
        flows = words.endswith(" ") and words != "-- "
        if flowing_at != depth:
            lines.append([">" * depth + " "] if depth else [])
        lines[-1].append(words[:-1] if flows and delete_space else words)
        flowing_at = depth if flows else None
    return "\n".join(map("".join, lines))


def html_body(html: str) -> str:
    """A mail's HTML as plain text, in which quotations are marked with ">" as in any mail."""
    marked = _BLOCKQUOTE.sub(lambda tag: f"<div>{_CLOSES if tag[1] else _OPENS}</div>", html)
    lines, depth = [], 0
    for line in _INVISIBLE.sub("", read_html(marked).text).replace("\xa0", " ").split("\n"):
        depth = max(0, depth + line.count(_OPENS) - line.count(_CLOSES))
        words = line.replace(_OPENS, "").replace(_CLOSES, "")
        if words.strip() or words == line:
            lines.append("> " * depth + words)
    return "\n".join(lines).strip()
