"""Turns bytes into text, and HTML into the text that a browser shows."""

import re
from typing import TYPE_CHECKING

from .content import PICTURES, DocumentContent, Page, UnreadableDocument

if TYPE_CHECKING:
    from lxml.html import HtmlElement

_UNSEEN = ("script", "style", "template", "meta", "link")
_BLOCKS = (
    *("table", "tr", "section", "article", "main", "nav", "address", "dt", "dd", "summary"),
    *("option", "button", "legend", "textarea", "center", "text"),
)
# A browser shows what follows these, and the parser would drop it.
_END_OF_PAGE = re.compile(r"</(?:body|html)\s*>", re.I)
_LINK = re.compile(r"(?:(?!javascript)\w+://(?:www\.)?|mailto:|tel:)(.+?)/?", re.I)
_FOLD_IN_CHARACTER = re.compile(rb"(?<=[\x80-\xff])\r?\n[ \t](?=[\x80-\xbf])")
_HIDDEN = ".//*[contains(translate(@style, ' ', ''), 'display:none')][normalize-space()]"


def decode_text(data: bytes) -> str:
    """The text, in whichever encoding it was saved. A damaged character becomes U+FFFD."""
    return data.decode(encoding_of(data), "replace")


def encoding_of(data: bytes) -> str:
    import chardet

    era, size = chardet.EncodingEra.MODERN_WEB, len(data) + 1
    guess = chardet.detect(data, encoding_era=era, prefer_superset=True, max_bytes=size)
    return guess["encoding"] or "utf-8"  # It names none for what is binary.


def unfold_characters(data: bytes) -> bytes:
    """A calendar or a card, less the folds that fell between the bytes of one character."""
    return _FOLD_IN_CHARACTER.sub(b"", data)


def html_text(markup: str) -> str:
    """The text of a page or a fragment, without the addresses behind its links."""
    return _shown(_tree(markup))


def read_html(markup: str) -> DocumentContent:
    tree = _tree(markup)
    for link in tree.iterfind(".//a[@href]"):
        link.tail = address_after(link.text_content(), link.get("href", "")) + (link.tail or "")
    content = DocumentContent("html")
    content.left_out["hidden parts"] = len(tree.xpath(_HIDDEN))
    content.left_out[PICTURES] = len(tree.findall(".//img"))
    title, text = " ".join((tree.findtext("head/title") or "").split()), _shown(tree)
    content.pages.append(Page(None, text if title in text else f"{title}\n\n{text}"))
    return content


def address_after(label: str, address: str) -> str:
    """What to write after a link's label, so that its address is kept."""
    link = _LINK.fullmatch(address.strip())
    return f" ({address})" if link and link[1] not in label else ""


def _tree(markup: str) -> "HtmlElement":
    import lxml.etree as etree
    from lxml import html

    parser = html.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    markup = _END_OF_PAGE.sub("", markup)
    tree = etree.fromstring(markup.encode("utf-8", "replace") or b" ", parser)
    if parser.error_log.filter_from_fatals():  # It would drop the rest of the page.
        raise UnreadableDocument("is HTML that is nested too deeply")
    return html.Element("html") if tree is None else tree


def _mark_inlines(tree: "HtmlElement") -> None:
    """Write out what only a look or an attribute says, so that 10² is not 102."""
    for each in tree.iter("sup"):
        if (each.text or "")[:1].isdigit():
            each.text = f"^{each.text}"
    for each in tree.iter("s", "del", "strike"):
        each.text, each.tail = f"~~{each.text or ''}", f"~~{each.tail or ''}"
    for each in tree.iter("input"):
        if each.get("type", "text").lower() in ("text", "number", "date", "email", "tel"):
            each.tail = f" {each.get('value', '')} {each.tail or ''}"
    for each in tree.iter("a"):
        after = each.getnext()
        if (
            not each.tail
            and after is not None
            and after.get("href") not in (None, each.get("href"))
        ):
            each.tail = " "


def _shown(tree: "HtmlElement") -> str:
    import lxml.etree as etree
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.html_engine import Inscriptis
    from inscriptis.model.config import ParserConfig

    etree.strip_elements(tree, *_UNSEEN, with_tail=False)
    _mark_inlines(tree)
    # Drawn as a grid, a table would interleave the lines of its cells.
    for cell in tree.iter("td", "th"):
        cell.tag = "span"
        if cell.getnext() is not None:
            cell.tail = " | "
    for block in tree.iter(*_BLOCKS):
        block.tag = "p" if block.tag == "table" else "div"
    config = ParserConfig(
        css=CSS_PROFILES["strict"], display_images=True, deduplicate_captions=True
    )
    try:
        text = Inscriptis(tree, config).get_text()
    except RecursionError:
        raise UnreadableDocument("is HTML that is nested too deeply") from None
    return "\n".join(line.rstrip() for line in text.split("\n") if line.strip(" |") or not line)
