"""The back end that needs no image: the host's own programs, read-only."""

import os
import shutil
import subprocess
import sys
import sysconfig
from functools import cached_property
from pathlib import Path

from ...config.errors import one_line
from ...config.paths import Home, write_private
from .backend import (
    HOME,
    RUNTIME,
    LaunchCommand,
    SandboxSpec,
    private_paths,
    refuse_if_private,
    state_folder,
)

_PYTHON = "/usr/bin/python3"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_PUBLIC = (
    "alternatives",
    "ca-certificates/extracted",
    "fonts",
    "ld.so.cache",
    "mime.types",
    "pki/ca-trust",
    "pki/tls/certs",
    "ssl/cert.pem",
    "ssl/certs",
)
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_CURE = (
    ", because AppArmor denies it user namespaces, as Ubuntu does from 24.04. To allow them for "
    "bubblewrap alone, run `echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) "
    "{ userns, }' | sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser --replace "
    "/etc/apparmor.d/bwrap`"
)


def _is_stopped_by_apparmor(complaint: str) -> bool:
    """Whether AppArmor denied the new namespace's first use, for the uid map or loopback."""
    try:
        is_restricted = APPARMOR_SWITCH.read_text().strip() == "1"
    except OSError:
        return False
    return is_restricted and ("uid map" in complaint or "loopback" in complaint)


def system_abi() -> str:
    """Which compiled libraries the system's Python can load."""
    asked = [_PYTHON, "-I", "-c", "import sysconfig; print(sysconfig.get_config_var('SOABI'))"]
    return subprocess.run(asked, capture_output=True, text=True).stdout.strip()


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self, home: Home) -> None:
        self._home, self._program = home, shutil.which("bwrap") or ""

    def problem(self) -> str | None:
        if not self._program:
            how = " (`sudo apt install bubblewrap`)" if sys.platform == "linux" else ""
            return f"bubblewrap, for Linux, is not installed{how}"
        if not Path(_PYTHON).exists():
            return f"bubblewrap needs {_PYTHON}"
        tried = subprocess.run([*self.bare(), "true"], capture_output=True, errors="replace")
        if not tried.returncode:
            return None
        problem = f"bubblewrap cannot start ({one_line(tried.stderr)})"
        return f"{problem}{_APPARMOR_CURE}" if _is_stopped_by_apparmor(tried.stderr) else problem

    def bare(self) -> list[str]:
        """The command that runs a program with the system's files and nothing else."""
        command = [self._program, "--unshare-all", "--die-with-parent", "--new-session"]
        command += ["--clearenv", "--setenv", "PATH", "/usr/local/bin:/usr/bin:/bin"]
        command += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
        for path in map(Path, _SYSTEM):
            if path.is_symlink():
                command += ["--symlink", str(path.readlink()), str(path)]
            elif path.exists():
                command += ["--ro-bind", str(path), str(path)]
        return command

    def launch(self, spec: SandboxSpec) -> LaunchCommand:
        command = [*self.bare(), "--as-pid-1", "--hostname", "sandbox"]
        if "--disable-userns" in self._options:
            command += ["--unshare-user", "--disable-userns"]
        for private in private_paths(self._home):
            if any(private.is_relative_to(system) for system in _SYSTEM) and private.exists():
                cover = ["--tmpfs"] if private.is_dir() else ["--ro-bind", os.devnull]
                command += [*cover, str(private)]
        for name in _PUBLIC:
            command += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
        for path in self._own_etc():
            command += ["--ro-bind", str(path), f"/etc/{path.name}"]
        size = ["--size", str(spec.scratch_bytes)] if "--size" in self._options else []
        command += [*size, "--tmpfs", "/tmp", *size, "--tmpfs", "/dev/shm"]
        if spec.network:
            command += ["--share-net", "--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf"]
        for mount in spec.mounts:
            bind = "--bind" if mount.writable else "--ro-bind"
            command += [bind, str(mount.source), mount.target]
        command += self._python_options
        return LaunchCommand([*command, "--remount-ro", "/dev", "--remount-ro", "/", _PYTHON])

    def how_to_install(self, package: str) -> str:
        return f"Install {package} on this machine: bubblewrap uses its programs."

    def reset(self) -> None:
        """Its system is the host's, which it cannot change."""

    @cached_property
    def _options(self) -> str:
        return subprocess.run([self._program, "--help"], capture_output=True, text=True).stdout

    @cached_property
    def _python_options(self) -> list[str]:
        """Commands get the system's Python, or ours if only that can load the lent libraries."""
        if system_abi() == sysconfig.get_config_var("SOABI"):
            return ["--symlink", _PYTHON, f"{RUNTIME}/bin/python"]
        prefix, version = Path(sys.base_prefix), sysconfig.get_python_version()
        options = []
        if not prefix.is_relative_to("/usr"):
            refuse_if_private(self._home, prefix)
            options += ["--ro-bind", str(prefix), str(prefix)]
        for name in ("python", "pip"):
            if (program := prefix / "bin" / f"{name}{version}").exists():
                for link in (name, f"{name}3"):
                    options += ["--symlink", str(program), f"{RUNTIME}/bin/{link}"]
        return options

    def _own_etc(self) -> list[Path]:
        """Stand-ins for the files that name the host's users and neighbours."""
        assert sys.platform != "win32"
        folder = state_folder(self._home) / "etc"
        folder.mkdir(parents=True, exist_ok=True)
        texts = {
            folder / "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
            folder / "passwd": f"agent:x:{os.getuid()}:{os.getgid()}::{HOME}:/bin/sh\n",
            folder / "group": f"agent:x:{os.getgid()}:\n",
        }
        for path, text in texts.items():
            # Replacing one would unmount it in a sandbox that is running.
            if not path.exists() or path.read_text(encoding="utf-8") != text:
                write_private(path, text)
        return list(texts)
