"""Reads a made-up document of each format at one size and at ten times that.

Each reading is a process of its own, so that its peak memory is its own too. What reading a file of
one line costs, which is mostly the import of libraries, is taken off both.
"""

import argparse
import io
import random
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

_WORDS = "boiler rent roof Porto invoice Anna dentist train garden winter paid eleven".split()  # noqa: SIM905
_ODF = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "text", "table")
)


def _each(template: str, lines: list[str]) -> str:
    return "".join(template.replace("TEXT", line) for line in lines)


def _zipped(parts: dict[str, str]) -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return file.getvalue()


def _docx(lines: list[str]) -> bytes:
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    body = _each("<w:p><w:r><w:t>TEXT</w:t></w:r></w:p>", lines)
    document = f'<w:document xmlns:w="{namespace}"><w:body>{body}</w:body></w:document>'
    return _zipped({"[Content_Types].xml": "<Types/>", "word/document.xml": document})


def _open_document(kind: str, body: str) -> bytes:
    return _zipped(
        {
            "mimetype": f"application/vnd.oasis.opendocument.{kind}",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {_ODF}><office:body><office:{kind}>{body}"
            f"</office:{kind}></office:body></office:document-content>",
        }
    )


def _ods(lines: list[str]) -> bytes:
    cell = '<table:table-cell office:value-type="string"><text:p>TEXT</text:p></table:table-cell>'
    rows = _each(f"<table:table-row>{cell}</table:table-row>", lines)
    return _open_document("spreadsheet", f'<table:table table:name="A">{rows}</table:table>')


def _epub(lines: list[str]) -> bytes:
    return _zipped(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": '<container><rootfile full-path="b.opf"/></container>',
            "b.opf": '<package><manifest><item id="a" href="a.xhtml" media-type="application/'
            'xhtml+xml"/></manifest><spine><itemref idref="a"/></spine></package>',
            "a.xhtml": f"<html><body>{_each('<p>TEXT</p>', lines)}</body></html>",
        }
    )


def _xlsx(lines: list[str]) -> bytes:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for number, line in enumerate(lines):
        sheet.append([line, number])
    book.save(file := io.BytesIO())
    return file.getvalue()


def _pptx(lines: list[str]) -> bytes:
    import pptx

    deck = pptx.Presentation()
    for start in range(0, len(lines), 200):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.placeholders[1].text = "\n".join(lines[start : start + 200])
    deck.save(file := io.BytesIO())
    return file.getvalue()


def _pdf(lines: list[str]) -> bytes:
    from fpdf import FPDF

    file = FPDF()
    file.set_font("helvetica", size=8)
    for number, line in enumerate(lines):
        if number % 50 == 0:
            file.add_page()
        file.text(10, 10 + number % 50 * 5, line)
    return bytes(file.output())


WRITERS: dict[str, Callable[[list[str]], bytes]] = {
    "pdf": _pdf,
    "docx": _docx,
    "odt": lambda lines: _open_document("text", _each("<text:p>TEXT</text:p>", lines)),
    "rtf": lambda lines: ("{\\rtf1 " + _each("TEXT\\par ", lines) + "}").encode(),
    "pptx": _pptx,
    "epub": _epub,
    "xlsx": _xlsx,
    "ods": _ods,
    "csv": lambda lines: _each("TEXT;12,50\n", lines).encode(),
    "html": lambda lines: _each("<p>TEXT</p>", lines).encode(),
}


def _measure(path: Path) -> None:
    from everthread.memory.reading.pictures import Ocr
    from everthread.memory.reading.reader import read_here

    began = time.process_time()
    read_here(path.name, path.read_bytes(), Ocr("eng"))
    # ru_maxrss would start from the parent's.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(time.process_time() - began, int(peak) / 1000)


def _cost(path: Path, count: int) -> tuple[float, float]:
    chance = random.Random(0)
    lines = [" ".join(chance.choices(_WORDS, k=12)) for _ in range(count)]
    path.write_bytes(WRITERS[path.suffix[1:]](lines))
    seconds, megabytes = subprocess.check_output([sys.executable, __file__, "--read", path]).split()
    return float(seconds), float(megabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=10_000, help="of the smaller document")
    parser.add_argument("--read", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.read:
        _measure(arguments.read)
        return
    print("| format | CPU time | at ten times | ratio | memory | at ten times | ratio |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for form in WRITERS:
            path, cells = Path(folder, f"file.{form}"), [form.upper()]
            costs = [_cost(path, count) for count in (1, arguments.lines, 10 * arguments.lines)]
            units = ("{:.2f} s", "{:.0f} MB")
            for unit, (fixed, small, large) in zip(units, zip(*costs, strict=True), strict=True):
                small, large = small - fixed, large - fixed
                cells += [unit.format(small), unit.format(large), f"{large / small:.1f}×"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
