"""Markdown and code as HTML in which nothing runs and nothing is fetched."""

import html
import re
from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import tostring

import pygments
from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexers import TextLexer, get_lexer_by_name
from pygments.util import ClassNotFound

FORMATTED_CHARS = 100_000
"""Longer text is shown plain."""

_FORMATTER = HtmlFormatter(nowrap=True)
_CODE = Markup(
    '<div class="et-code"><div class="et-code-head"><span>{}</span>'
    '<button type="button" data-copy="code">Copy</button></div>'
    '<pre tabindex="0"><code>{}</code></pre></div>'
)
_FORMULA = re.compile(
    r"\$\$(?P<shown>.{1,2000}?)\$\$|\\\[(?P<shown2>\s.{1,2000}?)\\\]|\\\((?P<inline>.{1,500}?)\\\)"
    # Not "$5 or $10", and not "$HOME/$USER".
    r"|(?<![\w$])\$(?P<inline2>[^\s$`](?:[^\n$`]{0,500}[^\s$`])?)\$(?![\w${])",
    re.DOTALL,
)
_LINE_BREAK = re.compile(r"<br ?/?>\n?", re.IGNORECASE)
_TASK = re.compile(r"\[([ xX])\] ")
_BOX = '<span role="img" aria-label="{}"></span>'
_LAYOUT = {
    *("accent", "columnalign", "columnspacing", "display", "displaystyle", "fence", "form"),
    *("linethickness", "mathvariant", "movablelimits", "rowspacing", "stretchy"),
}


def plain(text: str) -> Markup:
    """Text with its line breaks kept."""
    return Markup('<div class="et-plain" dir="auto">{}</div>').format(text)


def code(text: str, language: str = "", *, title: str = "") -> Markup:
    """A highlighted block. `diff` is a language too."""
    try:
        lexer = get_lexer_by_name(language if len(text) <= FORMATTED_CHARS else "text")
    except ClassNotFound:
        lexer = TextLexer()
    return _CODE.format(title or language, Markup(pygments.highlight(text, lexer, _FORMATTER)))


def markdown(text: str) -> Markup:
    if len(text) > FORMATTED_CHARS:
        return plain(text)
    return Markup('<div class="et-prose" dir="auto">{}</div>').format(Markup(_PARSER.render(text)))


def _fence(_: RendererHTML, tokens: Sequence[Token], at: int, *__: Any) -> str:
    return str(code(tokens[at].content, *tokens[at].info.split()[:1]))


def _image(_: RendererHTML, tokens: Sequence[Token], at: int, *__: Any) -> str:
    """Show an image as a link, since loading its address could carry stolen text out."""
    link = Markup('<a class="et-image" href="{0}" title="{0}" target="_blank" rel="noreferrer">')
    return str(link.format(tokens[at].attrs["src"]) + (tokens[at].content or "image")) + "</a>"


def _link(renderer: RendererHTML, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    tokens[at].attrs |= {"target": "_blank", "rel": "noreferrer"}
    return renderer.renderToken(tokens, at, *rest)


def _formula(state: StateInline, silent: bool) -> bool:
    """Read LaTeX as the MathML that browsers draw by themselves."""
    found = _FORMULA.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        state.push("html_inline", "", 0).content = _as_mathml(found)
    state.pos = found.end()
    return True


def _line_break(state: StateInline, silent: bool) -> bool:
    """Read `<br>`, which is how models break a line in a table. No other tag is read."""
    found = _LINE_BREAK.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        state.push("hardbreak", "br", 0)
    state.pos = found.end()
    return True


def _task_lists(state: StateCore) -> None:
    """Draw a box for the `[ ]` or `[x]` that begins an item of a list."""
    for item, line in zip(state.tokens, state.tokens[2:], strict=False):
        if item.type == "list_item_open" and line.children and (box := _TASK.match(line.content)):
            first = line.children[0]
            if first.type == "text":
                item.attrs["class"] = "et-task"
                first.content = first.content.removeprefix(box[0])
                drawn = _BOX.format("to do" if box[1] == " " else "done")
                line.children.insert(0, Token("html_inline", "", 0, content=drawn))


def _as_mathml(found: re.Match[str]) -> str:
    kind = found.lastgroup or ""
    try:
        tree = convert_to_element(found[kind], display="block" if "shown" in kind else "inline")
    except Exception:  # noqa: BLE001  Its errors share no class.
        return html.escape(found[0])
    # The library leaves text unescaped, and lets a formula set links and styles.
    for element in tree.iter():
        element.attrib = {name: each for name, each in element.items() if name in _LAYOUT}
        element.text = element.text and html.unescape(element.text)
    return tostring(tree, "unicode", short_empty_elements=False)


_PARSER = MarkdownIt("js-default", {"breaks": True, "linkify": True})
assert _PARSER.linkify
_PARSER.linkify.set({"fuzzy_link": False})  # Or "main.py" would be a link.
_PARSER.inline.ruler.before("escape", "formula", _formula)
_PARSER.inline.ruler.before("autolink", "line_break", _line_break)
_PARSER.core.ruler.push("task_lists", _task_lists)
_PARSER.add_render_rule("fence", _fence)
_PARSER.add_render_rule("image", _image)
_PARSER.add_render_rule("link_open", _link)
