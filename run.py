"""Sets Everthread up in .venv, then runs it. It needs only Python 3.11 to 3.14.

python3 run.py              the dashboard
python3 run.py test         the tests
python3 run.py chat         or any other everthread command
"""

import hashlib
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / ("python.exe" if os.name == "nt" else "python")


def install(extras: str) -> None:
    """Does nothing if these extras were installed from the same requirements before."""
    requirements = [(ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")]
    done = VENV / f"installed{extras}-{hashlib.sha256(b''.join(requirements)).hexdigest()[:12]}"
    if done.exists():
        return
    print(f"Installing into {VENV}. The first time takes a few minutes.", file=sys.stderr)
    if not (PROGRAMS / "pip").exists() and not (PROGRAMS / "pip.exe").exists():
        venv.create(VENV, with_pip=True)
    pinned = ["--quiet", "--constraint", "constraints.txt"]
    for step in (
        ["pip", "install", "--disable-pip-version-check", *pinned, "uv"],
        [
            "uv",
            "pip",
            "install",
            "--python",
            PYTHON,
            "--compile-bytecode",
            *pinned,
            "-e",
            f".{extras}",
        ],
    ):
        if subprocess.run([PYTHON, "-m", *step], cwd=ROOT, stdout=sys.stderr).returncode:
            sys.exit("The installation failed. The lines above say why.")
    done.touch()


def main(arguments: list[str]) -> int:
    if not (3, 11) <= sys.version_info < (3, 15):
        sys.exit("Everthread needs Python 3.11, 3.12, 3.13 or 3.14.")
    testing = arguments[:1] == ["test"]
    install("[dev]" if testing else "")
    if testing:
        workers = min(os.cpu_count() or 1, 4)
        command = [PROGRAMS / "pytest", "-n", str(workers), *arguments[1:]]
    else:
        command = [PROGRAMS / "everthread", *(arguments or ["serve"])]
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the command's to act on.
    return subprocess.run(command, cwd=ROOT if testing else None).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
