"""Reads the functions of a script from its syntax alone. None of it runs."""

import ast
import warnings
from dataclasses import dataclass
from functools import reduce
from inspect import Parameter
from operator import or_
from typing import Any, Literal

from ...config.errors import InputError

DESCRIPTION_CHARS = 600

_PLAIN = {"str": str, "int": int, "float": float, "bool": bool, "Any": Any}
_PLAIN |= {"list": list[Any], "List": list[Any], "dict": dict, "Dict": dict}


@dataclass(frozen=True)
class ScriptFunction:
    """The signature of a public function in a script."""

    name: str
    description: str
    parameters: tuple[Parameter, ...]
    """One whose default only the script can work out has None for it."""


def functions_in(source: str) -> list[ScriptFunction]:
    """The public functions. Raises InputError if the script or any of them cannot be read."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source.removeprefix("\ufeff"))
        return [
            _function(each)
            for each in module.body
            if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)
            and not each.name.startswith("_")
        ]
    except SyntaxError as error:
        raise InputError(f"line {error.lineno}: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise InputError("it is nested too deeply") from None


def _function(node: ast.FunctionDef | ast.AsyncFunctionDef) -> ScriptFunction:
    given, where = node.args, f"line {node.lineno}"
    if given.vararg or given.kwarg or given.posonlyargs:
        raise InputError(f"{where}: a tool takes named arguments only")
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    parameters = []
    for argument, default in zip(
        [*given.args, *given.kwonlyargs], [*defaults, *given.kw_defaults], strict=True
    ):
        try:
            annotation = _type(argument.annotation)
        except (TypeError, SyntaxError):
            raise InputError(
                f"{where}: each argument needs a type made of str, int, float, bool, list, dict, "
                "Literal and None. A helper's name begins with _"
            ) from None
        value = Parameter.empty if default is None else _constant(default)
        parameters.append(
            Parameter(argument.arg, Parameter.KEYWORD_ONLY, default=value, annotation=annotation)
        )
    description = (ast.get_docstring(node) or "")[:DESCRIPTION_CHARS]
    return ScriptFunction(node.name, description, tuple(parameters))


def _type(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=None):
            return type(None)
        case ast.Constant(value=str(quoted)):
            return _type(ast.parse(quoted, mode="eval").body)
        case ast.BinOp(op=ast.BitOr()):
            return _type(node.left) | _type(node.right)
        case ast.Subscript(slice=ast.Tuple(elts=inner)):
            return _generic(_name(node.value), inner)
        case ast.Subscript():
            return _generic(_name(node.value), [node.slice])
        case _ if _name(node) in _PLAIN:
            return _PLAIN[_name(node)]
    raise TypeError


def _generic(name: str, inner: list[ast.expr]) -> Any:
    match name.lower(), inner:
        case "literal", [_, *_]:
            return Literal[tuple(map(_constant, inner))]  # pyright: ignore
        case "list" | "sequence", [item]:
            return list[_type(item)]
        case "dict" | "mapping", [_, value]:
            return dict[str, _type(value)]
        case "optional", [item]:
            return _type(item) | None
        case "union", _:
            return reduce(or_, map(_type, inner))
        case "annotated", [item, *_]:
            return _type(item)
    raise TypeError


def _name(node: ast.expr | None) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _constant(node: ast.expr) -> str | float | None:
    try:
        value = ast.literal_eval(node)
    except (ValueError, TypeError):
        return None
    return value if isinstance(value, str | int | float) else None
