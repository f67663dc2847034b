"""The back end for Podman and Docker."""

import csv
import io
import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from ...config.errors import one_line
from ...config.paths import Home, write_private
from ...config.sections import SandboxSettings
from .backend import SYSTEM_VOLUMES, LaunchCommand, Mount, SandboxError, SandboxSpec, state_folder

# What a package manager needs. None of them reaches outside the container.
_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "SETUID", "SETGID")
_SUPERVISOR_MB = 64
_ENGINE_SECONDS = 120


class Container:
    def __init__(self, engine: str, home: Home, settings: SandboxSettings) -> None:
        self.name, self._settings, self._state = engine, settings, state_folder(home)
        self._program = shutil.which(engine) or ""
        self._image_id = ""

    def problem(self) -> str | None:
        if not self._program:
            return f"{self.name} is not installed"
        image = self._settings.image
        found = self._engine("image", "inspect", "--format", "{{.Id}}", image)
        self._image_id = found.stdout.strip().removeprefix("sha256:")
        if not found.returncode:
            return None
        if self._engine("info").returncode:
            return f"{self.name} is not running"
        return f"{self.name} lacks the image (`{self.name} pull {image}`)"

    def bare(self, network: bool = False) -> list[str]:
        """The command that starts a container, less its mounts, caps and image."""
        command = [self._program, "run", "--rm", "--interactive", "--pull=never"]
        command += ["--log-driver=none", "--ulimit=nofile=1024:1024"]
        if chosen := self._settings.container_network if network else "none":
            command.append(f"--network={chosen}")
        if self.name == "podman":
            command += ["--http-proxy=false", f"--ulimit=nproc={self._settings.processes * 2}"]
            # crun refuses a system that has both versions of cgroups.
            if Path("/sys/fs/cgroup/unified").is_dir() and shutil.which("runc"):
                command.append("--runtime=runc")
        return command

    def launch(self, spec: SandboxSpec) -> LaunchCommand:
        name, memory = f"everthread-{secrets.token_hex(6)}", spec.memory_mb + _SUPERVISOR_MB
        command = [*self.bare(spec.network), f"--name={name}", "--hostname=sandbox", "--read-only"]
        command += ["--security-opt=no-new-privileges", "--security-opt=label=disable"]
        command += ["--cap-drop=ALL", *(f"--cap-add={each}" for each in _CAPABILITIES)]
        command += [f"--memory={memory}m", f"--memory-swap={memory}m", "--init=false"]
        command += [f"--pids-limit={spec.processes + 1}", f"--shm-size={spec.scratch_bytes}"]
        command += [f"--tmpfs=/tmp:rw,exec,mode=1777,size={spec.scratch_bytes}"]
        command += [f"--user={'0:0' if spec.as_root else self._user()}", *self._volumes()]
        command += [*map(_mount_option, spec.mounts), "--entrypoint=python3", self._image_id]
        return LaunchCommand(command, kill=[self._program, "kill", name])

    def how_to_install(self, package: str) -> str:
        return f"Run `everthread sandbox install {package}`."

    def reset(self) -> None:
        if not (self._state / "id").exists():
            return
        names = self._engine("volume", "ls", "--quiet").stdout.split()
        own = [name for name in names if name.startswith(self._prefix())]
        if own and (removed := self._engine("volume", "rm", *own)).returncode:
            raise SandboxError(f"Stop Everthread first: {one_line(removed.stderr)}")

    def _user(self) -> str:
        """Whoever makes files that belong to the owner: root, unless the engine's root is real."""
        if sys.platform != "linux" or self.name == "podman":
            return "0:0"
        options = self._engine("info", "--format", "{{.SecurityOptions}}").stdout
        return "0:0" if "rootless" in options else f"{os.getuid()}:{os.getgid()}"

    def _volumes(self) -> list[str]:
        """The engine fills a new volume from the image. So system packages outlive the container.

        One that an approved command installs is at once in the sandbox that has no network.
        """
        prefix = f"{self._prefix()}{self._image_id[:12]}"
        return [f"--volume={prefix}-{folder[1:]}:{folder}" for folder in SYSTEM_VOLUMES]

    def _prefix(self) -> str:
        self._state.mkdir(exist_ok=True)
        path = self._state / "id"
        with FileLock(self._state / "id.lock"):
            if not path.exists():
                write_private(path, secrets.token_hex(6))
            return f"everthread-{path.read_text(encoding='utf-8')}-"

    def _engine(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [self._program, *arguments]
        try:
            return subprocess.run(
                command, capture_output=True, errors="replace", timeout=_ENGINE_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise SandboxError(f"{self.name} does not answer. Restart it.") from None


def remove_volumes(home: Home) -> None:
    """Remove the volumes of an agent that is being deleted. Its code may have left files there."""
    for engine in ("podman", "docker"):
        if shutil.which(engine):
            Container(engine, home, SandboxSettings()).reset()


def _mount_option(mount: Mount) -> str:
    fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
    if not mount.writable:
        fields.append("readonly")
    row = io.StringIO()  # Engines read it as CSV, and a folder's name may hold a comma.
    csv.writer(row, lineterminator="").writerow(fields)
    return f"--mount={row.getvalue()}"
