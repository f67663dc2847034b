"""Real sandboxes for tests. The container's image is made from this machine's own files."""

import hashlib
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock
from helpers import missing

PROGRAMS = (
    "sh bash python3 git cat ls env sleep yes head tail mkdir rm cp ln mktemp setsid chmod true"
)
# Wheels may count on these being there, as they are in the default image.
LIBRARIES = ("libstdc++.so.6", "libgcc_s.so.1", "libpthread.so.0", "libdl.so.2", "librt.so.1")
BACKENDS = ["bubblewrap", pytest.param("podman", marks=pytest.mark.slow)]


def settings_for(backend):
    """The [sandbox] settings. A container with the network shares loopback, where tests listen."""
    if not shutil.which("bwrap" if backend == "bubblewrap" else backend):
        missing(f"Install {backend} to run the sandbox's tests.")
    if backend == "bubblewrap":
        return {"backend": backend}
    return {"backend": backend, "image": image(), "container_network": "host"}


def options_for(backend="bubblewrap"):
    """The same, for `open_agent` and `configure`."""
    chosen = {f"sandbox__{key}": value for key, value in settings_for(backend).items()}
    return {**chosen, "recall__effort": "fast"}


@cache
def image():
    name = (
        f"localhost/everthread-test:{hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]}"
    )
    with FileLock(Path(tempfile.gettempdir()) / "everthread-test-image.lock"):
        if subprocess.run(["podman", "image", "exists", name]).returncode:
            with tempfile.TemporaryDirectory() as scratch:
                archive = _pack(Path(scratch) / "image.tar")
                path = "ENV PATH=/usr/local/bin:/usr/bin"
                subprocess.check_output(["podman", "import", "-q", "-c", path, archive, name])
    return name


def _pack(archive):
    asked = ["/usr/bin/python3", "-c", "import sysconfig; print(sysconfig.get_path('stdlib'))"]
    library = Path(subprocess.check_output(asked, text=True).strip())
    programs = [Path("/usr/bin") / name for name in PROGRAMS.split()]
    ours = Path(sysconfig.get_config_var("DESTSHARED"))
    modules = [*library.glob("lib-dynload/*.so"), *ours.glob("*.so"), Path(sys.executable)]
    linked = subprocess.run(["ldd", *programs, *modules], capture_output=True, text=True).stdout
    needed = {Path(each) for each in re.findall(r"\s(/(?:usr/)?lib\S+) \(0x", linked)}
    libc = next(path for path in needed if path.name == "libc.so.6")
    needed |= {libc.with_name(name) for name in (*LIBRARIES, "libutil.so.1")}
    skipped = re.compile(r"/(test|config-[^/]*|idlelib|tkinter|lib2to3|sitecustomize\.py)$")
    with tarfile.open(archive, "w", dereference=True) as tar:
        for name in ("usr", "usr/local", "usr/local/bin", "etc", "var", "opt", "tmp"):
            folder = tarfile.TarInfo(name)
            folder.type, folder.mode = tarfile.DIRTYPE, 0o755
            tar.addfile(folder)
        for name in ("bin", "lib", "lib64"):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            tar.addfile(link)
        for path in sorted({*programs, *needed, library}):
            inside = "usr" + str(path).removeprefix("/usr")
            tar.add(path, inside, filter=lambda each: None if skipped.search(each.name) else each)
    return archive
