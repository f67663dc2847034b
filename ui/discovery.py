"""Tabs and routes are added by putting a module in their folder."""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType


def modules_in(package: ModuleType) -> list[ModuleType]:
    names = sorted(each.name for each in iter_modules(package.__path__))
    return [import_module(f"{package.__name__}.{name}") for name in names if name[0] != "_"]
