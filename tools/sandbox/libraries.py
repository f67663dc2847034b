"""Lends the sandbox Everthread's own copies of the libraries for tables and charts.

So they need no network. `guest/lib/usercustomize.py` puts them on the path of a Python that can
load them.
"""

import sysconfig
from functools import cache
from importlib import metadata
from pathlib import Path

from .backend import RUNTIME, Mount

LIBRARIES = ("pandas", "matplotlib", "openpyxl", "odfpy", "xlrd")


@cache
def library_mounts() -> tuple[Mount, ...]:
    """Compiled libraries, and those that need one, go in a folder named for our Python's ABI."""
    abi, mounts = sysconfig.get_config_var("SOABI") or "compiled", {}
    for name in LIBRARIES:
        files = [file for each in _with_requirements(name) for file in each.files or ()]
        is_compiled = any(file.suffix in (".so", ".pyd") for file in files)
        for top, file in {file.parts[0]: file for file in files}.items():
            source = Path(str(file.dist.locate_file(top)))
            if top not in ("..", "__pycache__") and source.exists():
                target = f"{RUNTIME}/libraries/{abi if is_compiled else 'any'}/{top}"
                mounts[target] = Mount(source.resolve(), target)
    return tuple(mounts.values())


def _with_requirements(name: str) -> list[metadata.Distribution]:
    from packaging.requirements import Requirement

    try:
        found = [metadata.distribution(name)]
    except metadata.PackageNotFoundError:
        return []
    for needed in map(Requirement, found[0].requires or ()):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            found += _with_requirements(needed.name)
    return found
