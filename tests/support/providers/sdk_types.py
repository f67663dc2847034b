"""Checks JSON against the TypedDicts in which the OpenAI and Anthropic SDKs describe requests.

Pydantic would not do: it checks an `Iterable` lazily, and allows unknown keys.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict


@dataclass
class Mismatch:
    kind: Literal["unknown", "missing", "invalid"]
    path: tuple

    @property
    def where(self):
        return ".".join(map(str, self.path))


@dataclass(frozen=True)
class Checker:
    """Its fields say where a service is more lenient than its SDK's types."""

    allows_unknown: bool = False
    allows_null: bool = False
    optional: frozenset = frozenset()  # "ClassName.field"

    def mismatch(self, value, hint, path=()):
        """The first thing in `value` that `hint` does not allow, or None."""
        origin, arguments = get_origin(hint), get_args(hint)
        if origin in (Annotated, Required, NotRequired):
            return self.mismatch(value, arguments[0], path)
        if origin in (Union, UnionType):
            return self._in_union(value, arguments, path)
        if is_typeddict(hint) and isinstance(value, dict):
            return self._in_object(value, hint, path)
        if origin and origin is not Literal and isinstance(value, dict | list):
            return self._in_collection(value, origin, arguments, path)
        return None if _is_scalar_of(value, hint) else Mismatch("invalid", path)

    def _in_union(self, value, choices, path):
        found = []
        for choice in [each for each in choices if _has_tags_of(value, each)]:
            if not (mismatch := self.mismatch(value, choice, path)):
                return None
            found.append(mismatch)
        return max(found, key=lambda each: len(each.path), default=Mismatch("invalid", path))

    def _in_object(self, value, hint, path):
        fields = _fields_of(hint)
        for name, field in fields.items():
            is_needed = get_origin(field) is Required
            if is_needed and name not in value and f"{hint.__name__}.{name}" not in self.optional:
                return Mismatch("missing", (*path, name))
        for name, item in value.items():
            if name not in fields:
                if not self.allows_unknown:
                    return Mismatch("unknown", (*path, name))
            elif item is None and self.allows_null and get_origin(fields[name]) is not Required:
                continue
            elif mismatch := self.mismatch(item, fields[name], (*path, name)):
                return mismatch
        return None

    def _in_collection(self, value, origin, arguments, path):
        if (origin in (dict, Mapping)) != isinstance(value, dict):
            return Mismatch("invalid", path)
        items: Iterable = value.items() if isinstance(value, dict) else enumerate(value)
        found = (self.mismatch(item, arguments[-1], (*path, key)) for key, item in items)
        return next(filter(None, found), None)


@cache
def _fields_of(hint):
    return get_type_hints(hint, include_extras=True)


@cache
def _tags_of(hint):
    """The values of `type` and `role` by which a member of a union is told from the others."""
    fields = get_type_hints(hint) if is_typeddict(hint) else {}
    return {
        tag: get_args(fields[tag])
        for tag in ("type", "role")
        if get_origin(fields.get(tag)) is Literal
    }


def _has_tags_of(value, hint):
    if not isinstance(value, dict):
        return True
    return all(value[tag] in allowed for tag, allowed in _tags_of(hint).items() if tag in value)


def _is_scalar_of(value, hint):
    if hint in (object, Any):
        return True
    if get_origin(hint) is Literal:
        return value in get_args(hint)
    if hint is float:
        return type(value) in (int, float)
    return type(value) is (NoneType if hint is None else hint)
