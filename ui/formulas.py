"""LaTeX in Markdown, as the MathML that browsers draw by themselves."""

import html
import re
from xml.etree.ElementTree import tostring

from latex2mathml.converter import convert_to_element
from markdown_it.rules_inline import StateInline

_FORMULA = re.compile(
    r"\$\$(?P<shown>.{1,2000}?)\$\$|\\\[(?P<shown2>\s.{1,2000}?)\\\]|\\\((?P<inline>.{1,500}?)\\\)"
    # Not "$5 or $10", and not "$HOME/$USER".
    r"|(?<![\w$])\$(?P<inline2>[^\s$`](?:[^\n$`]{0,500}[^\s$`])?)\$(?![\w${])",
    re.DOTALL,
)
_LAYOUT = {
    *("accent", "columnalign", "columnspacing", "display", "displaystyle", "fence", "form"),
    *("linethickness", "mathvariant", "movablelimits", "rowspacing", "stretchy"),
}


def formula_rule(state: StateInline, silent: bool) -> bool:
    found = _FORMULA.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        state.push("html_inline", "", 0).content = _as_mathml(found)
    state.pos = found.end()
    return True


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
