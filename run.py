"""Sets Everthread up in .venv, then runs it. It needs only Python 3.11 to 3.14.

python3 run.py              the dashboard
python3 run.py test         the tests
python3 run.py chat         or any other everthread command
"""

from __future__ import annotations  # So that an older Python gets as far as being told.

import hashlib
import os
import platform
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from urllib.request import getproxies

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / ("python.exe" if os.name == "nt" else "python")
PINNED = ["--quiet", "--constraint", "constraints.txt"]
PROBE_SECONDS = 45


def platform_problem() -> str | None:
    """Why the pinned onnxruntime, chromadb or av has no build for this machine, if so."""
    system, machine = platform.system(), platform.machine()
    if system == "Darwin":
        if machine != "arm64":
            return "an Intel Mac. On Apple silicon, use a Python built for arm64"
        if int(platform.mac_ver()[0].split(".")[0]) < 14:
            return "macOS 13 or older. It needs macOS 14"
    elif system == "Windows":
        if sysconfig.get_platform() != "win-amd64":
            return "Windows with an ARM or 32-bit Python. Use an x64 Python, or WSL"
    elif system == "Linux":
        library, version = platform.libc_ver()
        if machine not in ("x86_64", "aarch64") or sys.maxsize < 2**32:
            return "this processor. It needs 64-bit Linux on x86 or ARM"
        if library != "glibc" or [int(part) for part in version.split(".")[:2]] < [2, 28]:
            return "a Linux without glibc 2.28 or later, such as Alpine. Use deploy/Containerfile"
    else:
        return f"{system}. It needs Linux, macOS or Windows"
    return None


def torch_options(python: str | Path) -> list[str]:
    """The options that make uv take the right build of PyTorch.

    On Linux the default build brings 5 GB for NVIDIA's GPUs. The others come from PyTorch's index.
    """
    if os.environ.get("UV_TORCH_BACKEND") or platform.system() != "Linux" or has_nvidia_gpu():
        return []
    options = ["--torch-backend", "auto" if shutil.which("rocm-smi") else "cpu"]
    # Asked first, so that a later failure of another kind does not bring the large build.
    probe = [python, "-m", "uv", "pip", "compile", "--no-cache", "--no-deps", *PINNED, *options]
    if succeeds([*probe, "--python", python, "-"], b"torch"):
        return options
    tell("PyTorch's own index cannot be reached, so its default build is used: 5 GB more.")
    return []


def has_nvidia_gpu() -> bool:
    return succeeds(["nvidia-smi", "--list-gpus"])


def succeeds(command: list[str | Path], given: bytes = b"") -> bool:
    try:
        subprocess.run(
            command, input=given, cwd=ROOT, capture_output=True, check=True, timeout=PROBE_SECONDS
        )
    except (OSError, subprocess.SubprocessError):
        return False
    return True


def install_packages(python: str | Path, *targets: str) -> None:
    """Installs uv for that Python, and then the targets with it."""
    if uv := shutil.which("uv"):
        run_step([uv, "pip", "install", "--python", python, *PINNED, "uv"])
    else:
        advice = ""
        if any(proxy.startswith("socks") for proxy in getproxies().values()):
            advice = " pip cannot use a SOCKS proxy, but uv can: install uv, and run this again."
        pip = [python, "-m", "pip", "install", "--disable-pip-version-check"]
        run_step([*pip, *PINNED, "uv"], advice)
    options = ["--python", python, "--compile-bytecode", *PINNED, *torch_options(python)]
    run_step([python, "-m", "uv", "pip", "install", *options, *targets])


def run_step(command: list[str | Path], advice: str = "") -> None:
    if subprocess.run(command, cwd=ROOT, stdout=sys.stderr).returncode:
        sys.exit(f"The installation failed. The lines above say why.{advice}")


def install(extras: str) -> None:
    """Does nothing if these extras were installed from the same requirements before."""
    requirements = [(ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")]
    done = VENV / f"installed{extras}-{hashlib.sha256(b''.join(requirements)).hexdigest()[:12]}"
    if done.exists():
        return
    if problem := platform_problem():
        sys.exit(f"Everthread cannot be installed on {problem}.")
    tell(f"Installing into {VENV}. The first time takes a few minutes.")
    if not (PROGRAMS / "pip").exists() and not (PROGRAMS / "pip.exe").exists():
        venv.create(VENV, with_pip=True)
    install_packages(PYTHON, "-e", f".{extras}")
    done.touch()


def tell(text: str) -> None:
    print(text, file=sys.stderr)


def main(arguments: list[str]) -> int:
    if not (3, 11) <= sys.version_info < (3, 15):
        sys.exit("Everthread needs Python 3.11, 3.12, 3.13 or 3.14.")
    # Nothing is installed over an unfinished update. The import refuses, or undoes the update.
    is_updating = (VENV / "everthread-update" / "plan.json").exists()
    if is_updating and subprocess.run([PYTHON, "-c", "import everthread"]).returncode:
        return 1
    testing = arguments[:1] == ["test"]
    install("[dev]" if testing else "")
    if testing:
        workers = min(os.cpu_count() or 1, 4)
        command = [PROGRAMS / "pytest", "-n", str(workers), *arguments[1:]]
    elif "update" in arguments:  # Windows could not replace the launcher while it runs.
        command = [PYTHON, "-P", "-m", "everthread.cli", *arguments]
    else:
        command = [PROGRAMS / "everthread", *(arguments or ["serve"])]
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the command's to act on.
    return subprocess.run(command, cwd=ROOT if testing else None).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
