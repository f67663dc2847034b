"""Reads word processors' files, slides and e-books with anydoc, and adds what it omits."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import anydoc
import lxml.etree as etree

from ...config.limits import DOCUMENT_BYTES
from .content import EMBEDDED_FILES, ENCRYPTED, PICTURES, DocumentContent, Page, UnreadableDocument
from .office_parts import check_part, is_well_formed, listed_parts
from .text import address_after

PARTS = 50_000

_MEDIA = re.compile(r"\.(png|jpe?g|gif|tiff?|bmp|webp|heic|[ew]mf|mp[34]|m4[av]|mov|wav)$", re.I)
_NO_BREAK_HYPHEN = re.compile(rb"<(\w+:|)noBreakHyphen\s*(?:/>|></\1noBreakHyphen>)")
_TO_SPELL_OUT = re.compile(rb':ffData|"superscript"|:sym |:ruby>')
_ENCRYPTED_CHAPTER = re.compile(rb'URI="[^"]*\.x?html?"')
_WITH_CELL_LINKS = re.compile(r"xl/worksheets/_rels/[^/]*|content\.xml")
_CELL_LINK = re.compile(rb'/hyperlink"|<text:a ')
_CELL_ADDRESSES = (
    "//*[contains(@Type, '/hyperlink')]/@Target | //*[local-name() = 'a']/@*[local-name() = 'href']"
)
_XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_COUNTED = {
    "deletions under tracked changes": re.compile(rb"<w:del [^>]*[^/]>|<text:deletion>"),
    EMBEDDED_FILES: re.compile(rb"<w:altChunk "),
}
# RTF's headers and footers are read as paragraphs of the body, and its comments as footnotes.
_RTF_MARGIN = re.compile(rb"(?<!\\)\{(?:\\\*)?\\(?:header|footer)[lrf]?(?![a-z]) ?")
_RTF_DELETED = re.compile(rb"(?<!\\)\\deleted(?![a-z])")
_RTF_COMMENT = re.compile(rb"(?<!\\)\{\\\*\\annotation(?![a-z])")
# The characters of the Symbol font, from code 0x20 to 0x7E and from 0xA0 to 0xFE.
_SYMBOL_CODES = (*range(0x20, 0x7F), *range(0xA0, 0xFF))
_SYMBOLS = (
    " !∀#∃%&∋()∗+,−./01234567"
    "89:;<=>?≅ΑΒΧ∆ΕΦΓΗΙϑΚΛΜΝΟ"
    "ΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_\ufffdαβχδεφγ"
    "ηιϕκλμνοπθρστυϖωξψζ{|}∼"
    "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•"
    "÷≠≡≈…\ufffd\ufffd↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉"
    "∠∇\ufffd\ufffd\ufffd∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈\ufffd\ufffd\ufffd∑\ufffd\ufffd"
    "\ufffd\ufffd\ufffd\ufffd\ufffd\ufffd\ufffd\ufffd\ufffd〉∫⌠\ufffd⌡\ufffd\ufffd\ufffd\ufffd\ufffd\ufffd\ufffd\ufffd\ufffd"
)


@dataclass(frozen=True)
class _Margin:
    """Text beside the body: its label, the archive's parts that have it, and the elements there."""

    label: str
    parts: str
    tags: tuple[str, ...]


_MARGINS = (
    _Margin("Header", r"word/header\d*\.xml", ("hdr",)),
    _Margin("Footer", r"word/footer\d*\.xml", ("ftr",)),
    _Margin("Comment", r"(word|xl)/comments(/comment)?\d*\.xml", ("comment",)),
    _Margin("Comment", r"ppt/comments/[^/]*\.xml", ("cm",)),
    _Margin("Text box", r"xl/drawings/drawing\d*\.xml", ("txBody",)),
    _Margin("Header", r"styles\.xml", ("header", "header-first", "header-left")),
    _Margin("Footer", r"styles\.xml", ("footer", "footer-first", "footer-left")),
    _Margin("Comment", r"content\.xml", ("annotation",)),
)
# Elements whose text is not shown: field codes, deletions, positions, and a second copy of a shape.
_UNSEEN = ("instrText", "delText", "posOffset", "align", "Fallback", "date", "creator-initials")
_SPACES = ("p", "s", "tab", "br", "line-break", "creator")


def open_package(data: bytes) -> zipfile.ZipFile | None:
    """The ZIP that a document is, if it is one. Its sizes are checked before it is unpacked."""
    if not data.startswith(b"PK\x03\x04"):
        return None
    try:
        package = zipfile.ZipFile(io.BytesIO(data))
    except zipfile.BadZipFile:
        raise UnreadableDocument("is cut off or damaged") from None
    parts = package.infolist()
    if len(parts) > PARTS:
        raise UnreadableDocument(f"has more than {PARTS:,} parts")
    if sum(part.file_size for part in parts if not _MEDIA.search(part.filename)) > DOCUMENT_BYTES:
        raise UnreadableDocument(f"unpacks to more than {DOCUMENT_BYTES // 10**6} MB")
    return package


def read_office(data: bytes, form: anydoc.Format) -> DocumentContent:
    package, content = open_package(data), DocumentContent(form)
    if package:
        data = _repacked(package, content)
    elif form == "rtf":
        data = _RTF_COMMENT.sub(rb"{\\footnote", _RTF_MARGIN.sub(rb"{\\par ", data))
        data = _RTF_DELETED.sub(rb"\\strike", data)
        if not data.rstrip(b"\0 \r\n").endswith(b"}"):
            content.left_out["an end that is cut off"] = 1
    try:
        document = anydoc.to_document(data, form)
    except anydoc.EncryptedError:
        raise UnreadableDocument(ENCRYPTED) from None
    except anydoc.ResourceLimitError as error:
        raise UnreadableDocument(f"is too large or too deeply nested ({error.limit})") from None
    writer = _PlainText(document, content)
    paragraphs = [*writer.blocks(document.blocks), *writer.notes()]
    if package:
        paragraphs += margins(package)
    content.pages.append(Page(None, "\n\n".join(paragraphs)))
    return content


def _repacked(package: zipfile.ZipFile, content: DocumentContent) -> bytes:
    """The package without its pictures' bytes, and with what anydoc would drop written as text."""
    listed = listed_parts(package)
    content.faults += [f"{x}, which is missing" for x in sorted(listed - {*package.namelist()})]
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as copy:
        for name in dict.fromkeys(package.namelist()):
            part = b"" if _MEDIA.search(name) else _part(package, name)
            if name == "META-INF/encryption.xml" and _ENCRYPTED_CHAPTER.search(part):
                raise UnreadableDocument("is encrypted, as a book with copy protection is")
            part, is_sound = check_part(name, part, name in listed)
            if not is_sound:
                content.faults.append(f"{name}, which is damaged")
            elif name.endswith(".xml"):
                for what, pattern in _COUNTED.items():
                    content.left_out[what] += len(pattern.findall(part))
                if name.startswith("word/") and _TO_SPELL_OUT.search(part):
                    part = _spelled_out(part)
                if b"<office:annotation" in part:  # It would be read into the middle of a word.
                    etree.strip_elements(root := _xml(part), "{*}annotation", with_tail=False)
                    part = etree.tostring(root)
            copy.writestr(name, part)
    return packed.getvalue()


def _spelled_out(part: bytes) -> bytes:
    """A part of a Word file, with its form's choices and its symbols as text, and 10² as 10^2."""
    root = _xml(part)
    word = f"{{{etree.QName(root).namespace}}}"

    def value(element: etree._Element, tag: str, default: str) -> str:
        found = element.find(word + tag)
        return default if found is None else found.get(f"{word}val", "1")

    for field in root.iter(f"{word}checkBox", f"{word}ddList"):
        if field.tag == f"{word}checkBox":
            is_on = value(field, "checked", value(field, "default", "0")) in ("1", "true", "on")
            shown = "[x] " if is_on else "[ ] "
        else:
            choices = [each.get(f"{word}val") for each in field.iter(f"{word}listEntry")]
            chosen = int(value(field, "result", value(field, "default", "0")))
            shown = choices[chosen] if chosen < len(choices) else ""
        for run in field.iterancestors(f"{word}r"):
            run.addprevious(written := etree.Element(f"{word}r"))
            text = etree.SubElement(written, f"{word}t", {_XML_SPACE: "preserve"})
            text.text = shown
            break
    for raised in root.iterfind(f".//{word}r/{word}rPr/{word}vertAlign[@{word}val='superscript']"):
        text = raised.getparent().getparent().find(f"{word}t")  # pyright: ignore[reportOptionalMemberAccess]
        if text is not None and (text.text or "")[:1].isdigit():
            text.text = f"^{text.text}"
    for symbol in root.iter(f"{word}sym"):
        symbol.text = _symbol(symbol.get(f"{word}font", ""), symbol.get(f"{word}char", "0"))
        symbol.tag = f"{word}t"
    for ruby in [*root.iter(f"{word}ruby")]:  # Characters with their reading written above them.
        base = "".join(each.text or "" for each in ruby.iterfind(f"{word}rubyBase//{word}t"))
        ruby.clear()
        ruby.tag, ruby.text = f"{word}t", base
    return etree.tostring(root)


def _symbol(font: str, code: str) -> str:
    """The character that a font has under a code. A font of pictographs gives a damaged one."""
    if (number := int(code, 16)) < 0xF000 and font != "Symbol":
        return chr(max(number, 0x20))
    if font == "Symbol" and number % 256 in _SYMBOL_CODES:
        return _SYMBOLS[_SYMBOL_CODES.index(number % 256)]
    return "\ufffd"


def _xml(part: bytes) -> etree._Element:
    return etree.fromstring(part, etree.XMLParser(resolve_entities=False))


def _part(package: zipfile.ZipFile, name: str) -> bytes:
    return _NO_BREAK_HYPHEN.sub(rb"<\1t>&#x2011;</\1t>", package.read(name))


def margins(package: zipfile.ZipFile) -> list[str]:
    """The headers, footers and comments of an Office or OpenDocument file, each once."""
    found = []
    for margin in _MARGINS:
        for name in filter(re.compile(margin.parts).fullmatch, package.namelist()):
            part = _part(package, name)
            if not re.search(rf"[<:]({'|'.join(margin.tags)})[\s>]".encode(), part):
                continue  # A large body need not be parsed a second time.
            if not is_well_formed(part):
                continue
            for element in [*_xml(part).iter(*_any_namespace(margin.tags))]:
                if text := _text_in(element):
                    found.append(f"{margin.label}: {text}")
    return [*dict.fromkeys(found)]


def cell_links(package: zipfile.ZipFile) -> list[str]:
    """The addresses behind a workbook's cells, each once. Calamine gives only their labels."""
    found: list[str] = []
    for name in filter(_WITH_CELL_LINKS.fullmatch, package.namelist()):
        if _CELL_LINK.search(part := package.read(name)) and is_well_formed(part):
            found += _xml(part).xpath(_CELL_ADDRESSES)
    return [f"Link: {each}" for each in dict.fromkeys(found) if address_after("", each)]


def _text_in(element: etree._Element) -> str:
    etree.strip_elements(element, *_any_namespace(_UNSEEN), with_tail=False)
    for each in element.iter(*_any_namespace(_SPACES)):
        each.tail = f" {each.tail or ''}"
    return " ".join("".join(map(str, element.itertext())).split())


def _any_namespace(tags: Iterable[str]) -> list[str]:
    return [f"{{*}}{tag}" for tag in tags]


def count_media(package: zipfile.ZipFile) -> int:
    return sum("/media/" in name or name.startswith("Pictures/") for name in package.namelist())


class _PlainText:
    """Writes anydoc's model as plain text. Its Markdown would split a word that is partly bold."""

    def __init__(self, document: anydoc.Document, content: DocumentContent) -> None:
        self._notes, self._left_out = document.notes, content.left_out
        self._numbers = {note.id: number for number, note in enumerate(self._notes, 1)}
        self._is_picture = [each.media_type.startswith("image/") for each in document.assets]

    def notes(self) -> Iterator[str]:
        for note in self._notes:
            yield f"[{self._numbers[note.id]}] {' '.join(self.blocks(note.blocks))}"

    def blocks(self, blocks: list[anydoc.Block]) -> Iterator[str]:
        for block in blocks:
            if listed := block.list:
                yield "\n".join(self._items(listed))
            elif table := block.table:
                yield "\n".join(" | ".join(self._cells(row)) for row in table.grid)
            elif quoted := block.blocks:
                yield from self.blocks(quoted)
            elif text := block.text or self._inlines(block.content or []):
                yield text

    def _items(self, listed: anydoc.List) -> Iterator[str]:
        for number, item in enumerate(listed.items, listed.start):
            marker = item.marker_label or _marker(listed.marker, number)
            yield f"{marker} " + "\n".join(self.blocks(item.blocks))

    def _cells(self, row: list[anydoc.CellSlot]) -> Iterator[str]:
        return (" ".join(self.blocks(slot.cell.blocks)) for slot in row if slot.cell)

    def _inlines(self, inlines: list[anydoc.Inline]) -> str:
        return "".join(map(self._inline, inlines))

    def _inline(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "link":
                label = self._inlines(inline.content or [])
                return label + address_after(label, inline.target.value if inline.target else "")
            case "image":
                asset = inline.source.asset_id if inline.source else None
                is_picture = asset is None or self._is_picture[asset]
                self._left_out[PICTURES if is_picture else EMBEDDED_FILES] += 1
                return f"[{inline.alt}]" if inline.alt else ""
            case "note_ref":
                return f"[{self._numbers.get(inline.note_id or '', '')}]"
            case "line_break":
                return "\n"
            case "checkbox":
                return "[x] " if inline.checked else "[ ] "
        text = inline.text or ""
        # Struck out, a sentence means the opposite.
        return f"~~{text}~~" if inline.style and inline.style.strike and text.strip() else text


def _marker(kind: str, number: int) -> str:
    if kind == "bullet":
        return "-"
    if kind.endswith("alpha") and 1 <= number <= 26:
        return f"{chr(ord('a' if kind == 'lower_alpha' else 'A') + number - 1)}."
    return f"{number}."
