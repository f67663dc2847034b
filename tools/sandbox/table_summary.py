"""Describes a large table, as pandas will give it to the model's code in the sandbox."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from ...config.errors import one_line
from ...memory.reading.text import encoding_of

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_HEAD_ROWS, _HEAD_BYTES = 200, 200_000
_SHEETS, _COLUMNS, _VALUES = 12, 60, 20
_CELL_CHARS, _ROW_CHARS = 40, 400
_FIRST_ROWS, _LAST_ROWS = 4, 2

_Loaded = tuple[str, dict[str, Any], "DataFrame"]
"""The pandas function that reads a table, its options, and the table."""


def summarize_table(path: str, data: bytes) -> str:
    """Its columns, types and some rows, for the file at this path."""
    with warnings.catch_warnings(action="ignore"):
        tables = list(_sheets(data)) if data.startswith(_WORKBOOK_STARTS) else [_delimited(data)]
    parts = [_described(path, *table) for table in tables[:_SHEETS]]
    if others := [options["sheet_name"] for _, options, _ in tables[_SHEETS:]]:
        parts.append(f"Further sheets: {one_line(', '.join(others), _ROW_CHARS)}")
    return "\n\n".join(parts)


def _delimited(data: bytes) -> _Loaded:
    import pandas

    encoding = encoding_of(data)
    head = data[:_HEAD_BYTES].decode(encoding, "ignore")

    def rows_by(separator: str) -> list[list[str]]:
        lines = io.StringIO(head, newline="")
        return list(islice(csv.reader(lines, delimiter=separator), _HEAD_ROWS))

    def regularity(separator: str) -> int:
        widths = Counter(len(row) for row in rows_by(separator) if len(row) > 1)
        return max(widths.values(), default=0)

    # Of equals the first wins, and a comma may be a decimal one.
    separator = max("\t;|,", key=regularity) if any(map(regularity, "\t;|,")) else ","
    rows = rows_by(separator)
    marks = Counter(
        found[1] for row in rows for cell in row if (found := re.search(r"\d([.,])\d\d?$", cell))
    )
    options: dict[str, Any] = {"sep": separator, "encoding": encoding, "index_col": False}
    if marks[","] > marks["."]:
        options["decimal"] = ","
    options |= _header_options(rows)
    return "read_csv", options, pandas.read_csv(io.BytesIO(data), **options)


def _sheets(data: bytes) -> Iterator[_Loaded]:
    import pandas

    with pandas.ExcelFile(io.BytesIO(data)) as book:
        for name in book.sheet_names:
            head = pandas.read_excel(book, name, header=None, nrows=_HEAD_ROWS, na_filter=False)
            options = {"sheet_name": name, **_header_options(head.astype(str).values.tolist())}
            if not (frame := pandas.read_excel(book, **options)).empty:
                yield "read_excel", options, frame


def _header_options(rows: Sequence[Sequence[str]]) -> dict[str, Any]:
    """Skip a title or an account's details above the table, and take no figures for headings."""
    filled = [sum(1 for cell in row if cell.strip()) for row in rows]
    if not any(filled):
        return {}
    usual = Counter(filter(None, filled)).most_common(1)[0][0]
    first = next(place for place, count in enumerate(filled) if count >= usual)
    options: dict[str, Any] = {"skiprows": first} if first else {}
    if any(re.fullmatch(r"-?\d+[.,]\d\d?", cell.strip()) for cell in rows[first]):
        options["header"] = None
    return options


def _described(path: str, function: str, options: dict[str, Any], frame: "DataFrame") -> str:
    arguments = ", ".join([repr(path), *(f"{key}={value!r}" for key, value in options.items())])
    lines = [
        f"A table of {len(frame):,} rows and {frame.shape[1]} columns.",
        f"pandas.{function}({arguments})",
    ]
    for name, column in islice(frame.items(), _COLUMNS):
        lines.append(f"- {str(name)[:_ROW_CHARS]!r}: {_about(column)}")
    if frame.shape[1] > _COLUMNS:
        lines.append(f"- and {frame.shape[1] - _COLUMNS} more")
    # The last rows show a line of totals, which a sum must leave out.
    samples = {"First": frame[:_FIRST_ROWS], "Last": frame[_FIRST_ROWS:][-_LAST_ROWS:]}
    for which, sample in samples.items():
        if rows := sample.to_csv(index=False, header=False).splitlines():
            lines += [f"{which} rows:", *(row[:_ROW_CHARS] for row in rows[: 2 * _FIRST_ROWS])]
    return "\n".join(lines)


def _about(column: "Series") -> str:
    values, words = column.dropna(), [str(column.dtype)]
    if empty := len(column) - len(values):
        words.append(f"{empty:,} empty")
    if values.empty:
        return ", ".join(words)
    texts = values.astype(str)
    if column.dtype.kind in "iufM":
        words.append(f"from {values.min()} to {values.max()}")
    elif texts.str.match(r"\d{4}-\d\d-\d\d").all():
        words.append(f"dates from {texts.min()[:_CELL_CHARS]} to {texts.max()[:_CELL_CHARS]}")
    elif len(counts := texts.value_counts()) <= _VALUES:
        words += (f"{str(text)[:_CELL_CHARS]!r} ×{count}" for text, count in counts.items())
    else:
        words.append(f"{len(counts):,} different values")
    return ", ".join(words)
