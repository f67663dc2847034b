"""Reads workbooks with calamine and CSV with the standard library, as tables and as text."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable
from datetime import datetime, time
from itertools import islice
from statistics import median_high

from ...config.limits import DOCUMENT_CHARS
from .content import (
    ENCRYPTED,
    PICTURES,
    DataTable,
    DocumentContent,
    Page,
    UnreadableDocument,
    check_length,
)

CELLS = 5_000_000

_TOO_MANY_CELLS = f"has more than {CELLS:,} cells"
# Calamine's own limit on cells is higher than ours, but is met first.
_OVER_LIMIT = "limit exceeded"
_DELIMITERS = "\t;,|"
_STATED_DELIMITER = re.compile(r'"?sep=(.)"?\n')
_SAMPLE_CHARS = 100_000
_SAMPLE_ROWS = 50
_NUMBER_OR_DATE = re.compile(r"[-+$€£]?\d[\d\s.,:/-]*")
_UNCOMPUTED = re.compile(rb"(?:</f>|<f [^>]*/>)(?:<v ?/>|<v></v>)?</c>")
_LABEL_CHARS = 60
# Past this, the header is not repeated in each row.
_REPEATED_CHARS = DOCUMENT_CHARS // 10


def _sheets(data: bytes, content: DocumentContent) -> list[str]:
    """Add each sheet to the content's tables, and return all as paragraphs."""
    import python_calamine as calamine

    workbook, paragraphs, cells = calamine.load_workbook(io.BytesIO(data)), [], 0
    for index, about in enumerate(workbook.sheets_metadata):
        if about.typ != calamine.SheetTypeEnum.WorkSheet:
            content.left_out["sheets of charts or macros"] += 1
            continue
        try:
            sheet = workbook.get_sheet_by_index(index)
        except calamine.CalamineError as error:
            if _OVER_LIMIT in str(error) or len(workbook.sheet_names) == 1:
                raise
            content.faults.append(f"the sheet “{about.name}”, which is damaged")
            continue
        _check_cells(cells := cells + sheet.height * sheet.width)
        rows = ([*map(_cell_text, row)] for row in sheet.to_python(preserve_errors=True))
        paragraphs += _add_table(content, about.name, rows)
    return paragraphs


def read_workbook(data: bytes, form: str) -> DocumentContent:
    import python_calamine as calamine

    from .office import cell_links, count_media, margins, open_package

    package, content = open_package(data), DocumentContent(form)
    try:
        paragraphs = _sheets(data, content)
    except calamine.PasswordError:
        raise UnreadableDocument(ENCRYPTED) from None
    except calamine.CalamineError as error:
        if _OVER_LIMIT in str(error):
            raise UnreadableDocument(_TOO_MANY_CELLS) from None
        raise
    if package:
        paragraphs += [*cell_links(package), *margins(package)]
        content.left_out[PICTURES] = count_media(package)
        parts = (package.read(x) for x in package.namelist() if x.startswith("xl/worksheets/s"))
        uncomputed = sum(len(_UNCOMPUTED.findall(part)) for part in parts)
        content.left_out["formulas saved without a value"] = uncomputed
    content.pages.append(Page(None, "\n\n".join(paragraphs)))
    return content


def _cell_text(value: object) -> str:
    match value:
        case bool():
            return str(value).upper()
        case float():  # A spreadsheet shows 15 digits, so that 0.1 + 0.2 is 0.3.
            return f"{value:.0f}" if value.is_integer() else f"{value:.15g}"
        case datetime() if value.time() == time.min:
            return str(value.date())
    return str(getattr(value, "value", value))  # An error such as #DIV/0! has one.


def read_csv(text: str) -> DocumentContent:
    content = DocumentContent("csv")
    if stated := _STATED_DELIMITER.match(text):
        text, delimiter = text[stated.end() :], stated[1]
    else:
        delimiter = max(_DELIMITERS, key=lambda each: _evenness(_sample(text, each)))
    rows = _rows(text, delimiter)
    if _has_open_quote(text, delimiter):  # It would take all the later rows into its cell.
        rows = (row for line in text.split("\n") for row in _rows(line, delimiter))
    paragraphs = _add_table(content, "", rows)
    content.pages.append(Page(None, "\n\n".join(paragraphs)))
    return content


def looks_like_csv(text: str) -> bool:
    """Whether text with no telling name is a table: even rows, under short labels."""
    for delimiter in "\t;,":
        rows = _sample(text, delimiter)
        # In prose a space follows the comma.
        is_prose = f"{delimiter} " in text.partition("\n")[0]
        if len(rows) > 2 and _evenness(rows) == 1 and _is_header(rows[0]) and not is_prose:
            return all(rows[0][1:]) and all(len(cell) <= _LABEL_CHARS for cell in rows[0])
    return False


def _rows(text: str, delimiter: str, strict: bool = False) -> Iterable[list[str]]:
    csv.field_size_limit(DOCUMENT_CHARS)
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _has_open_quote(text: str, delimiter: str) -> bool:
    if text.count('"') % 2 == 0:
        return False
    try:
        deque(_rows(text, delimiter, strict=True), maxlen=0)
    except csv.Error:
        return True
    return False


def _sample(text: str, delimiter: str) -> list[list[str]]:
    return [*islice(filter(any, _rows(text[:_SAMPLE_CHARS], delimiter)), _SAMPLE_ROWS)]


def _evenness(rows: list[list[str]]) -> float:
    """The share of the rows that have the commonest number of columns, other than one."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values()) / len(rows) if widths else 0


def _add_table(content: DocumentContent, name: str, cells: Iterable[list[str]]) -> list[str]:
    """Add the rows to the content's tables, and return them as paragraphs."""
    rows, width, length = [], 0, 0
    for row in cells:
        row = [cell.strip() for cell in row]
        while row and not row[-1]:
            row.pop()
        if row:
            rows.append(row)
            width = max(width, len(row))
            _check_cells(len(rows) * width)
            check_length(length := length + sum(map(len, row)))
    if not rows:
        return []
    start = _header_index(rows)
    titles = [" ".join(filter(None, row)) for row in rows[:start]]
    rows = [row + [""] * (width - len(row)) for row in rows[start:]]
    content.tables.append(DataTable(name, rows))
    return [*([f"Sheet: {name}"] if name else []), *titles, *_paragraphs(rows)]


def _header_index(rows: list[list[str]]) -> int:
    """The first row that is about as full as most. A title or an account's number may be above."""
    filled = [sum(map(bool, row)) for row in rows[:_SAMPLE_ROWS]]
    usual = median_high(filled)
    return next(index for index, count in enumerate(filled) if count >= 0.6 * usual)


def _is_header(row: list[str]) -> bool:
    return len(row) > 1 and not any(map(_NUMBER_OR_DATE.fullmatch, row))


def _paragraphs(rows: list[list[str]]) -> list[str]:
    """A paragraph for each row. Its cells are labelled, since a passage is recalled by itself."""
    header, body = rows[0], rows[1:]
    if not (body and _is_header(header)) or len(body) * len("".join(header)) > _REPEATED_CHARS:
        return [" | ".join(row).rstrip(" |") for row in rows]
    labels = [f"{label}: " if label else "" for label in header]
    return [
        " | ".join(header).rstrip(" |"),
        *("; ".join(a + b for a, b in zip(labels, row, strict=True) if b) for row in body),
    ]


def _check_cells(cells: int) -> None:
    if cells > CELLS:
        raise UnreadableDocument(_TOO_MANY_CELLS)
