"""Each system's service manager: the file that it reads, and the commands that it takes."""

import getpass
import os
import plistlib
import re
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from pathlib import Path, PureWindowsPath
from xml.sax.saxutils import escape

import platformdirs

from ...config.errors import InputError
from .programs import Command, output_of, run
from .service import Service

_RESTART_SECONDS, _STOP_SECONDS = 10, 30

_UNIT = f"""\
[Unit]
Description=Everthread, a personal AI agent
StartLimitIntervalSec=0

[Service]
ExecStart={{command}}
EnvironmentFile=-%h/.config/everthread.env
SyslogIdentifier=everthread
Restart=on-failure
RestartSec={_RESTART_SECONDS}
UMask=0077

[Install]
WantedBy=default.target
"""

# Task Scheduler does not restart a program that has crashed. So a second trigger fires each
# minute, and is ignored while the program runs. Its defaults would end it after three days.
_TASK = """\
<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>Everthread, a personal AI agent</Description></RegistrationInfo>
  <Triggers>
    <LogonTrigger><UserId>{user}</UserId></LogonTrigger>
    <TimeTrigger>
      <Repetition><Interval>PT1M</Interval></Repetition>
      <StartBoundary>2020-01-01T00:00:00</StartBoundary>
    </TimeTrigger>
  </Triggers>
  <Principals>
    <Principal id="Owner"><UserId>{user}</UserId><LogonType>InteractiveToken</LogonType></Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>5</Priority>
  </Settings>
  <Actions Context="Owner">
    <Exec><Command>"{program}"</Command><Arguments>{arguments}</Arguments></Exec>
  </Actions>
</Task>
"""


class ServiceManager(ABC):
    """What starts Everthread at login, and again after a crash."""

    file: Path
    log: Path | None = None
    """Where the service writes, unless the manager keeps a log itself."""
    advice = ""
    start: list[Command]
    stop: list[Command]

    @abstractmethod
    def definition(self, service: Service) -> bytes: ...

    @abstractmethod
    def register(self) -> None:
        """Have the file read, and followed at each login."""

    @abstractmethod
    def unregister(self) -> None: ...

    @abstractmethod
    def is_on(self) -> bool:
        """Whether the manager runs it now, or is about to start it again."""

    def is_installed(self) -> bool:
        return os.path.lexists(self.file)

    def require_usable(self) -> None:  # noqa: B027
        """Raise an error if this manager does not run here."""

    def turn_on(self) -> None:
        for command in self.start:
            run(command)

    def turn_off(self) -> None:
        """Stop it, and wait until the manager says so."""
        if not (self.is_installed() and self.is_on()):
            return
        for command in self.stop:
            output_of(command)  # Some fail if the program has just ended by itself.
        deadline = time.monotonic() + _STOP_SECONDS
        while self.is_on():
            if time.monotonic() > deadline:
                raise InputError("The service does not stop. See `everthread service status`.")
            time.sleep(0.2)

    def write(self, definition: bytes) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.unlink(missing_ok=True)  # It may be a link to deploy/everthread.service.
        self.file.write_bytes(definition)
        self.file.chmod(0o644)

    def remove(self) -> None:
        self.turn_off()
        self.unregister()
        self.file.unlink(missing_ok=True)


class Systemd(ServiceManager):
    """A user unit, on Linux."""

    advice = "To keep it running while you are logged out: loginctl enable-linger"

    def __init__(self) -> None:
        folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.file = folder / "systemd" / "user" / "everthread.service"
        self.start, self.stop = [self._command("start")], [self._command("stop")]

    @staticmethod
    def unit(command_line: str) -> str:
        return _UNIT.format(command=command_line)

    def definition(self, service: Service) -> bytes:
        command = service.command
        if re.search(r"""["'\\$*?[]""", command[0]):  # systemd refuses these in a program's path.
            command = ["/bin/sh", "-c", 'exec "$@"', "sh", *command]
        return self.unit(" ".join(map(self._quoted, command))).encode()

    def require_usable(self) -> None:
        if output_of(["systemctl", "--user", "show", "--property=Version"]) is None:
            raise InputError(
                "systemd's user manager does not answer here, so nothing was installed. Log in as "
                "this user without su or sudo, or have your own init system run `everthread serve`."
            )

    def register(self) -> None:
        run(["systemctl", "--user", "daemon-reload"])
        run(self._command("reenable"))

    def unregister(self) -> None:
        output_of(self._command("disable"))

    def remove(self) -> None:
        super().remove()
        output_of(["systemctl", "--user", "daemon-reload"])

    def is_on(self) -> bool:
        state = output_of(self._command("show", "--property=ActiveState", "--value")) or ""
        return state.strip() in ("active", "activating")

    def _command(self, *words: str) -> Command:
        return ["systemctl", "--user", *words, self.file.name]

    @staticmethod
    def _quoted(word: str) -> str:
        if re.fullmatch(r"[\w./-]+", word, re.ASCII):
            return word
        return '"' + re.sub(r"[%$]", r"\g<0>\g<0>", re.sub(r'["\\]', r"\\\g<0>", word)) + '"'


class Launchd(ServiceManager):
    """A launch agent, on macOS."""

    def __init__(self) -> None:
        library, domain = Path.home() / "Library", f"gui/{os.getuid()}"
        self.file = library / "LaunchAgents" / "everthread.plist"
        self.log = library / "Logs" / "everthread.log"
        self._target = f"{domain}/everthread"
        self.start = [["launchctl", "bootstrap", domain, str(self.file)]]
        self.stop = [["launchctl", "bootout", self._target]]

    def definition(self, service: Service) -> bytes:
        return plistlib.dumps(
            {
                "Label": "everthread",
                "ProgramArguments": service.command,
                "RunAtLoad": True,
                "KeepAlive": {"SuccessfulExit": False},
                "ThrottleInterval": _RESTART_SECONDS,
                "ProcessType": "Interactive",  # Or launchd throttles its CPU and disk.
                "Umask": 0o077,
                "StandardOutPath": str(self.log),
                "StandardErrorPath": str(self.log),
            }
        )

    def register(self) -> None:
        run(["launchctl", "enable", self._target])

    def unregister(self) -> None:
        """launchd knows of it by its file alone."""

    def is_on(self) -> bool:
        return output_of(["launchctl", "print", self._target]) is not None


class TaskScheduler(ServiceManager):
    """A scheduled task, on Windows."""

    def __init__(self) -> None:
        self.file = Path.home() / ".config" / "everthread-task.xml"
        self.log = platformdirs.user_cache_path("everthread", appauthor=False) / "service.log"
        self.start = [self._command("/Change", "/ENABLE"), self._command("/Run")]
        self.stop = [self._command("/Change", "/DISABLE"), self._command("/End")]

    def definition(self, service: Service) -> bytes:
        python, *arguments = service.command
        program = str(PureWindowsPath(python).with_name("pythonw.exe"))  # It opens no window.
        line = subprocess.list2cmdline(arguments)
        for name in os.environ:
            if f"%{name}%".upper() in f"{program} {line}".upper():
                raise InputError(
                    f"Task Scheduler would replace %{name}% in a path, and has no way to quote "
                    "it. Rename that folder."
                )
        user = "\\".join(filter(None, [os.environ.get("USERDOMAIN"), getpass.getuser()]))
        task = _TASK.format(user=escape(user), program=escape(program), arguments=escape(line))
        return task.encode("utf-16")

    def register(self) -> None:
        run(self._command("/Create", "/XML", str(self.file), "/F"))

    def unregister(self) -> None:
        run(self._command("/Delete", "/F"))

    def is_installed(self) -> bool:
        return output_of(self._command("/Query")) is not None

    def is_on(self) -> bool:
        """Read from the task's XML, since schtasks translates the rest of what it prints."""
        task = (output_of(self._command("/Query", "/XML")) or "").replace("\0", "")
        return bool(task) and "<Enabled>false</Enabled>" not in task

    @staticmethod
    def _command(verb: str, *options: str) -> Command:
        return ["schtasks", verb, "/TN", "Everthread", *options]


def this_systems_manager() -> ServiceManager:
    return {"darwin": Launchd, "win32": TaskScheduler}.get(sys.platform, Systemd)()
