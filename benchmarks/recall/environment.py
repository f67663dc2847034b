"""Makes the environments that peers run in, so that none of their packages joins ours."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from everthread.config.paths import cache_folder


def python_with(requirements: str | Path, *options: str) -> Path:
    """The interpreter of an environment that holds `requirements`, a path from this folder."""
    source = Path(__file__).parent / requirements
    folder = cache_folder() / "benchmarks" / source.stem
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    installed = folder / source.name
    if not (installed.exists() and installed.read_bytes() == source.read_bytes()):
        print(f"Installing {source.name} into {folder}.", file=sys.stderr)
        uv = [sys.executable, "-m", "uv"] if importlib.util.find_spec("uv") else ["uv"]
        subprocess.run([*uv, "venv", "--allow-existing", "-p", sys.executable, folder], check=True)
        install = [*uv, "pip", "install", "--quiet", "--compile-bytecode", "-p", python]
        subprocess.run([*install, *options, "-r", source], check=True)
        shutil.copy(source, installed)
    return python
