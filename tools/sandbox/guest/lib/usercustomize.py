"""Python runs this as it starts. It adds the lent libraries, behind any that pip put in ~."""

import os
import site
import sys
from importlib.machinery import EXTENSION_SUFFIXES


def _add_lent_libraries() -> None:
    system = site.getsitepackages()
    place = next((at for at, each in enumerate(sys.path) if each in system), len(sys.path))
    abi = EXTENSION_SUFFIXES[0].split(".")[1]
    folders = [f"/run/everthread/libraries/{name}" for name in (abi, "any")]
    sys.path[place:place] = filter(os.path.isdir, folders)


_add_lent_libraries()
