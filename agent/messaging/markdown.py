"""Reads a model's Markdown as plain text with styled spans.

Telegram has no layout, so the text stays line for line as it was written. Only a mark that is
surely formatting is taken out. A full Markdown parser also takes them out of `2*3*4`,
`__init__.py` and `>>> x`, renumbers lists and hides link definitions.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile, zip_longest

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis, strikethrough

_FENCE = re.compile(r"( *)(`{3,}(?=[^`]*$)|~{3,}(?=[^~]*$)) *(.*?)\s*")
_LANGUAGE = re.compile(r"[\w+#.-]{0,30}", re.ASCII)
_QUOTE = re.compile(r" {0,3}>(?: |$)")
_HEADING = re.compile(r"#{1,6} +(?=\S)")
_BULLET = re.compile(r"( *)[-*] +(?=[^\s*-]|\*+[^\s*])")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*--)[ |:-]+")
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_ADDRESS = re.compile(r"(?:https?://|mailto:|tel:|tg://)\S", re.IGNORECASE)
# Telegram refuses a link to a host without a dot, and a tg:// link would act in the app.
_WEB_LINK = re.compile(
    r"https?://(?:[\w-]+\.)+[^\W\d_]{2,}(?::\d{1,5})?(?:[/?#]\S{0,900})?", re.IGNORECASE
)
_STYLES = {"strong": "bold", "em": "italic", "s": "strikethrough"}
_PATH_CHARS = 260
_MARKS = "*_~"
_BEFORE_OPENING = "([{\"'«„“‘¿¡—–-"
_AFTER_CLOSING = ")]}\"'»”“’.,:;!?…—–-"


@dataclass(frozen=True)
class Style:
    """One piece of formatting, such as bold or a link."""

    kind: str
    """The type of a Telegram entity."""
    url: str | None = None
    language: str | None = None


@dataclass
class StyledSpan:
    """The characters that have a style."""

    style: Style
    start: int
    end: int


class StyledText:
    """Plain text with its spans, built from left to right."""

    def __init__(self, text: str = "") -> None:
        self.text = text
        self.spans: list[StyledSpan] = []
        """In the order of their starts, counted in characters."""
        self._latest: dict[Style, StyledSpan] = {}

    def add(self, text: str, *styles: Style) -> None:
        if not text:
            return
        start = len(self.text)
        self.text += text
        for style in styles:
            span = self._latest.get(style)
            if not span or span.end < start:
                span = self._latest[style] = StyledSpan(style, start, start)
                self.spans.append(span)
            span.end = len(self.text)


def read_markdown(markdown: str) -> StyledText:
    styled, lines = StyledText(), re.split(r"\r\n?|\n", markdown)
    while lines:
        used = _add_code(styled, lines) or _add_table(styled, lines) or _add_line(styled, lines[0])
        is_quote_going_on = all(_QUOTE.match(line) for line in lines[:2])
        del lines[:used]
        if lines and is_quote_going_on:
            styled.add("\n", Style("blockquote"))
        elif lines:
            styled.add("\n")
    return styled


def _add_code(styled: StyledText, lines: list[str]) -> int:
    """Adds the fenced block that the lines start with, if any. Returns how many it took."""
    if not (opening := _FENCE.fullmatch(lines[0])):
        return 0
    indent, fence, label = opening.groups()
    closing = re.compile(rf"\s*{fence}+\s*")
    body = list(takewhile(lambda line: not closing.fullmatch(line), lines[1:]))
    if not "".join(body).strip():
        return 0
    code = [line.removeprefix(indent) for line in body]
    if not _LANGUAGE.fullmatch(label):
        code, label = [label, *code], ""
    styled.add("\n".join(code), Style("pre", language=label or None))
    return len(body) + 2


def _add_table(styled: StyledText, lines: list[str]) -> int:
    """Adds the table that the lines start with, if any, as columns in a fixed-width block."""
    if not (len(lines) > 1 and "|" in lines[0] and _TABLE_RULE.fullmatch(lines[1])):
        return 0
    rows = [list(_cells(row)) for row in [lines[0], *takewhile(lambda x: "|" in x, lines[2:])]]
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    shown = [" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    shown.insert(1, "-+-".join("-" * width for width in widths))
    styled.add("\n".join(shown), Style("pre"))
    return len(shown)


def _cells(row: str) -> Iterator[str]:
    for source in _CELL_BORDER.split(row.strip().removeprefix("|").removesuffix("|")):
        cell = StyledText()
        _add_inline(cell, source.strip().replace("\\|", "|"), [], may_link=False)
        yield cell.text


def _add_line(styled: StyledText, line: str) -> int:
    styles = []
    if quote := _QUOTE.match(line):
        styles, line = [Style("blockquote")], line[quote.end() :]
    if heading := _HEADING.match(line):
        styles, line = [*styles, Style("bold")], line[heading.end() :]
    elif bullet := _BULLET.match(line):
        line = f"{bullet[1]}• {line[bullet.end() :]}"
    _add_inline(styled, line, styles, may_link=True)
    return 1


def _add_inline(styled: StyledText, source: str, styles: list[Style], *, may_link: bool) -> None:
    label_start, ending = 0, ""
    for token in _INLINE.parseInline(source)[0].children or ():
        if token.type == "link_open":
            url, title = str(token.attrs["href"]), token.attrs.get("title")
            is_link = may_link and _WEB_LINK.fullmatch(url)
            styles.append(Style("text_link" if is_link else "address", url))
            label_start, ending = len(styled.text), f' "{title}"' if title else ""
        elif token.type == "link_close":
            link = styles.pop()
            label, url = styled.text[label_start:], link.url or ""
            is_hidden = link.kind == "text_link" and label.strip()
            if not is_hidden and label not in (url, url.partition(":")[2]):
                ending = f" ({url}){ending}"
            styled.add(ending, *styles)
        elif token.nesting > 0:
            styles.append(Style(_STYLES[token.tag]))
        elif token.nesting < 0:
            styles.pop()
        elif token.type == "code_inline" and not any(each.url for each in styles):
            # Telegram lets nothing but a quote contain code.
            quotes = [each for each in styles if each.kind == "blockquote"]
            styled.add(token.content, *quotes, Style("code"))
        else:
            styled.add(token.content, *(each for each in styles if each.kind != "address"))


def _emphasis_between_words(state: StateInline, silent: bool) -> bool:
    """Markdown's emphasis, but only for marks that stand at the edge of a word."""
    start, known = state.pos, len(state.delimiters)
    if not (emphasis.tokenize(state, silent) or strikethrough.tokenize(state, silent)):
        return False
    marks = state.src[start : state.pos]
    before, after = state.src[:start].rstrip(_MARKS)[-1:], state.src[state.pos :].lstrip(_MARKS)
    slash = "/" if marks == "**" else ""
    opens = after[:1].strip() not in ",)" and _is_edge(before, _BEFORE_OPENING + slash)
    closes = before.strip() not in "/\\([" and _is_edge(after[:1], _AFTER_CLOSING + slash)
    starts_pattern = marks == "*" and re.match(r"/|\.\w", after)  # */5, *.py
    is_name = marks.startswith("__") or (marks == "_" and re.match(r"\.[a-z]", after))
    if starts_pattern or is_name:
        opens = closes = False
    for delimiter in state.delimiters[known:]:
        delimiter.open, delimiter.close = opens, closes
    return True


def _is_edge(neighbour: str, punctuation: str) -> bool:
    if not neighbour.strip() or neighbour in punctuation:
        return True
    # Chinese and Japanese have no spaces, and Korean joins particles to a word.
    return unicodedata.east_asian_width(neighbour) in ("W", "F")


def _escaped_mark(state: StateInline, silent: bool) -> bool:
    """A backslash is dropped only before a mark of ours, and never in a Windows path."""
    pair = state.src[state.pos : min(state.pos + 2, state.posMax)]
    if pair not in ("\\*", "\\_", "\\`", "\\~"):
        return False
    word = state.src[max(0, state.pos - _PATH_CHARS) : state.pos].rpartition(" ")[2]
    is_path = re.search(r"\b[A-Za-z]:$|\\[^*_`~]", word)
    if not silent:
        state.pending += pair if is_path else pair[1]
    state.pos += 2
    return True


class _InlineParser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Take only a real address, so that `rows[i](x)` stays as it was written."""
        return bool(_ADDRESS.match(url))

    def normalizeLink(self, url: str) -> str:
        return url


_INLINE = _InlineParser("zero").enable(["backticks", "emphasis", "strikethrough", "link", "escape"])
_INLINE.inline.ruler.at("emphasis", _emphasis_between_words)
_INLINE.inline.ruler.at("escape", _escaped_mark)
_INLINE.inline.ruler.disable("strikethrough")
