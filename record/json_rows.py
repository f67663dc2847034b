"""A table's rows as JSON objects, and back."""

from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from typing import Any

from sqlalchemy import JSON, Column, LargeBinary, Table

from .schema import Instant

JsonRow = dict[str, Any]


def encode(row: Mapping[Any, Any]) -> JsonRow:
    """The row as JSON can hold it, without its empty fields."""
    return {str(name): _encoded(value) for name, value in row.items() if value is not None}


def decoder(table: Table) -> Callable[[JsonRow], dict[str, Any]]:
    """The way back. It raises ValueError, TypeError or KeyError for a row that does not fit."""
    decoders = {column.name: _column_decoder(column) for column in table.columns}

    def decode(fields: JsonRow) -> dict[str, Any]:
        if unknown := fields.keys() - decoders.keys():
            raise ValueError(f"it has an unknown field, {min(unknown)!r}")
        return {
            name: None if (value := fields.get(name)) is None else convert(value)
            for name, convert in decoders.items()
        }

    return decode


def _encoded(value: Any) -> Any:
    if isinstance(value, date | time):
        return value.isoformat()
    return value.hex() if isinstance(value, bytes) else value


def _column_decoder(column: Column) -> Callable[[Any], Any]:
    if isinstance(column.type, Instant):
        return _instant
    if isinstance(column.type, LargeBinary):
        return bytes.fromhex
    if isinstance(column.type, JSON):
        return lambda value: value
    if issubclass(kind := column.type.python_type, date | time):
        return kind.fromisoformat

    def checked(value: Any) -> Any:
        if type(value) is not kind and (type(value), kind) != (int, float):
            raise TypeError(f"{column.name!r} is not of type {kind.__name__}")
        return value

    return checked


def _instant(text: str) -> datetime:
    if not (moment := datetime.fromisoformat(text)).tzinfo:
        raise ValueError(f"{text!r} has no zone")
    return moment
