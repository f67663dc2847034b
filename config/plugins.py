"""Finds a plug-in by its built-in name, its entry point or its import path."""

import pkgutil
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from .errors import SettingsError, one_line

Plugin = TypeVar("Plugin")

LANGCHAIN_IMPORT = threading.RLock()
"""Held for each late import that loads LangChain. Two threads can deadlock in its packages."""


def add_plugin_folder(folder: Path) -> None:
    """Let import paths name the owner's own modules, with no package to install."""
    if folder.is_dir() and str(folder) not in sys.path:
        sys.path.append(str(folder))


def resolve(name: str, group: str, built_in: Mapping[str, Plugin]) -> Plugin:
    """The plug-in called `name`; `group` is its entry-point group after `everthread.`."""
    if name in built_in:
        return built_in[name]
    from importlib.metadata import entry_points

    offered = {point.name: point.value for point in entry_points(group=f"everthread.{group}")}
    path = offered.get(name, name)
    if ":" not in path:
        known = "".join(f"{choice}, " for choice in (*built_in, *offered))
        raise SettingsError(
            f"{name!r} is not among the {group}. Choose {known}"
            f"{'or ' if known else ''}an import path like my_module:my_function."
        )
    try:
        return pkgutil.resolve_name(path)
    except Exception as error:
        raise SettingsError(f"{path} could not be loaded: {one_line(error)}.") from error


def installed(group: str) -> dict[str, Any]:
    """What the installed packages offer in an entry-point group, by name."""
    from importlib.metadata import entry_points

    points = entry_points(group=f"everthread.{group}")
    return {point.name: resolve(point.value, group, {}) for point in sorted(points, key=str)}
