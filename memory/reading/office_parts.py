"""Finds the slides, chapters and other parts that anydoc would pass over without a word."""

import posixpath
import re
import zipfile
from html import escape
from urllib.parse import unquote
from xml.parsers import expat

import lxml.etree as etree

from .text import decode_text, html_text

_WITH_TEXT = re.compile(
    r"word/(document|header|footer|footnotes|endnotes|comments)\d*\.xml"
    r"|ppt/(slides|notesSlides|comments|charts)/[^/]*\.xml|(content|styles)\.xml"
)
_SLIDE_LIST = "ppt/_rels/presentation.xml.rels"
_SLIDES = "//*[substring-after(@Type, 'relationships/') = 'slide']/@Target"
_CHAPTERS = "//*[@id = //*[local-name() = 'itemref']/@idref][contains(@media-type, 'html')]/@href"
# To an HTML parser these stay open, and hide the rest of the chapter.
_EMPTY_HEAD_TAG = re.compile(r"<(?:title|script|style)\b[^<>]*/>", re.I)


def listed_parts(package: zipfile.ZipFile) -> set[str]:
    """The slides or chapters that the package says it has."""
    found = set()
    for name in package.namelist():
        if name == _SLIDE_LIST:
            folder, query = "ppt", _SLIDES
        elif name.endswith(".opf"):
            folder, query = posixpath.dirname(name), _CHAPTERS
        else:
            continue
        parser = etree.XMLParser(resolve_entities=False, recover=True)
        if (root := etree.fromstring(package.read(name), parser)) is not None:
            paths = (posixpath.join(folder, unquote(each)) for each in root.xpath(query))
            found.update(posixpath.normpath(each).lstrip("/") for each in paths)
    return found


def check_part(name: str, part: bytes, is_listed: bool) -> tuple[bytes, bool]:
    """The part, and whether all its text can be read. A chapter in loose HTML is rewritten."""
    is_office = bool(_WITH_TEXT.fullmatch(name))
    if not (is_office or is_listed) or is_well_formed(part):
        return part, True
    if is_office or "<" not in (markup := decode_text(part)):
        return part, False
    lines = html_text(_EMPTY_HEAD_TAG.sub("", markup)).split("\n")
    body = "".join(f"<p>{escape(line)}</p>" for line in lines)
    is_whole = bool(re.search(r"</(body|html)\s*>", markup, re.I))
    return f"<html><body>{body}</body></html>".encode(), is_whole


def is_well_formed(part: bytes) -> bool:
    parser = expat.ParserCreate()
    parser.UseForeignDTD(True)  # HTML's entities are no fault.
    try:
        parser.Parse(part, True)
    except (expat.ExpatError, LookupError, ValueError):
        return False
    return True
