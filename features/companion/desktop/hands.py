"""Carries out the server's requests, within this desktop's switches and each request's limits."""

import io
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from ....config.errors import InputError, one_line
from ....config.paths import user_path
from ....memory.secrets import redact
from ..protocol import (
    ABILITY_OF,
    Click,
    DesktopReceipt,
    DesktopRequest,
    Keystrokes,
    Look,
    RunProgram,
    UseClipboard,
    UseFile,
)
from .discretion import without_secrets
from .display import DesktopScreen
from .switches import Switches
from .windows import DesktopWindow

_TICK_SECONDS = 0.05
_SETTLE_SECONDS = 1
_BYTES_PER_CHAR = 4
_KEEP_IDS_SECONDS = 7 * 86_400
_LONGEST_SIDE = 3_840


class _Stopped(Exception):
    """The time is up, or the ability was switched off or paused."""


class Hands:
    """Does one request at a time, and gives a receipt for each."""

    def __init__(self, switches: Switches, display: DesktopScreen) -> None:
        self._switches, self._display = switches, display
        self._done = switches.folder / "requests"
        self._done.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in self._done.iterdir():
            if path.stat().st_mtime < time.time() - _KEEP_IDS_SECONDS:
                path.unlink()
        self._one_at_a_time, self.closing = threading.Lock(), threading.Event()

    def carry_out(self, request: DesktopRequest) -> DesktopReceipt:
        job = _Job(request, self._switches, self._display, self.closing)
        ability = ABILITY_OF[type(request.action)]
        try:
            (self._done / request.id).touch(exist_ok=False)  # First, so a crash cannot repeat it.
        except FileExistsError:
            return job.receipt("refused", "This request has come before, and is not repeated.")
        if not self._switches.now().allows(ability):
            return job.receipt("refused", f"`{ability}` is off or paused at the desktop.")
        if not self._one_at_a_time.acquire(timeout=request.seconds):
            return job.receipt("refused", "The desktop is busy with another request.")
        try:
            # In a thread, so that even a call that hangs gets its receipt in time.
            worker = threading.Thread(target=job.run, daemon=True)
            worker.start()
            worker.join(job.deadline - time.monotonic() + _SETTLE_SECONDS)
            return job.result or job.receipt("stopped", "The time was up. It may yet take effect.")
        finally:
            self._one_at_a_time.release()


class _Job:
    """One request under way."""

    def __init__(
        self,
        request: DesktopRequest,
        switches: Switches,
        display: DesktopScreen,
        closing: threading.Event,
    ) -> None:
        self._request, self._switches, self._display = request, switches, display
        self._began, self._closing = time.monotonic(), closing
        self.deadline = self._began + request.seconds
        self._most_bytes = request.output_chars * _BYTES_PER_CHAR
        self._printed, self._picture = bytearray(), b""
        self.result: DesktopReceipt | None = None

    def receipt(self, outcome: str, output: str) -> DesktopReceipt:
        output, most = redact(output), self._request.output_chars
        return DesktopReceipt.model_validate(
            {
                "id": self._request.id,
                "outcome": outcome,
                "output": output[:most].encode(errors="replace").decode(),
                "is_cut": len(output) > most or len(self._printed) > self._most_bytes,
                "seconds": time.monotonic() - self._began,
                "picture": self._picture,
            }
        )

    def run(self) -> None:
        try:
            self._check()
            self.result = self.receipt("done", self._act())
        except _Stopped as why:
            self.result = self.receipt(
                "stopped", f"{why}\n{self._printed.decode(errors='replace')}"
            )
        except InputError as error:
            self.result = self.receipt("refused", str(error))
        except Exception as error:  # noqa: BLE001  Each system's library has errors of its own.
            self.result = self.receipt("failed", one_line(error))

    def _check(self) -> None:
        if time.monotonic() > self.deadline:
            raise _Stopped("The time was up.")
        is_on = self._switches.now().allows(ABILITY_OF[type(self._request.action)])
        if self._closing.is_set() or not is_on:
            raise _Stopped("It was paused at the desktop.")

    def _act(self) -> str:
        match action := self._request.action:
            case Look():
                return self._look(action)
            case Click():
                return self._click(action)
            case Keystrokes():
                return self._keys(action)
            case UseClipboard():
                import pyperclip

                if action.text is None:
                    return without_secrets(pyperclip.paste()[: self._most_bytes])
                pyperclip.copy(action.text)
                return "The clipboard is set."
            case UseFile():
                return self._file(action)
            case RunProgram():
                return self._run(action)

    def _readable(self) -> list[DesktopWindow]:
        """The windows that are not off limits."""
        settings, display = self._switches.now(), self._display
        return [each for each in display.windows() if display.may_read(each, settings)]

    def _look(self, action: Look) -> str:
        lines = [f"{x.app}: {without_secrets(x.title)} {x.box}" for x in self._readable()]
        if action.do == "screenshot":
            picture = self._display.picture(self._switches.now())
            picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
            picture.save(file := io.BytesIO(), "JPEG", quality=85)
            self._picture = file.getvalue()
        return "\n".join([f"The screen is {self._display.box}: left, top, right, bottom.", *lines])

    def _bring_forward(self, title: str) -> DesktopWindow:
        """The owner approves from another window, so the one that is meant is not in front."""
        found = [each for each in self._readable() if title.casefold() in each.title.casefold()]
        if len(found) != 1:
            raise InputError(f"{len(found)} windows have that in their title. Name exactly one.")
        self._display.raise_window(found[0])
        return self._in_front(found[0])

    def _in_front(self, window: DesktopWindow) -> DesktopWindow:
        self._check()
        if not (front := self._display.front()) or front.handle != window.handle:
            raise _Stopped("Another window is in front.")
        return front

    def _click(self, action: Click) -> str:
        from pynput.mouse import Button, Controller

        window = self._bring_forward(action.window)
        under = [x for x in self._display.windows() if x.holds(action.x, action.y)]
        if not window.holds(action.x, action.y) or self._display.above(under, window):
            raise InputError(f"That point is not on the window, which is at {window.box}.")
        mouse = Controller()
        mouse.position = action.x, action.y
        mouse.click(Button.left)
        return "Clicked."

    def _keys(self, action: Keystrokes) -> str:
        from pynput.keyboard import Controller, Key

        keyboard = Controller()
        if action.do == "press":
            names = action.text.lower().split("+")
            if unknown := [x for x in names if len(x) != 1 and x not in Key.__members__]:
                raise InputError(f"There is no key {unknown[0]!r}. Try enter, esc, ctrl or cmd.")
            *held, last = (name if len(name) == 1 else Key[name] for name in names)
            self._bring_forward(action.window)
            with keyboard.pressed(*held):
                keyboard.tap(last)
            return "Pressed."
        window = self._bring_forward(action.window)
        for letter in action.text:
            self._in_front(window)
            keyboard.type(letter)
        return "Typed."

    def _file(self, action: UseFile) -> str:
        granted = [folder.resolve() for folder in self._switches.now().folders]
        if not action.path:
            return "\n".join(map(str, granted)) or "No folder is granted."
        path, home = user_path(action.path).resolve(), self._switches.folder.parent.resolve()
        # The home holds the token and the switches themselves.
        if path.is_relative_to(home) or not any(map(path.is_relative_to, granted)):
            raise InputError("That is not in a granted folder.")
        if path.is_dir() and action.text is None:
            return "\n".join(sorted(f"{x.name}/" if x.is_dir() else x.name for x in path.iterdir()))
        if path.exists() and not path.is_file():
            raise InputError("That is not an ordinary file.")
        if action.text is None:
            with path.open("rb") as file:
                self._printed += file.read(self._most_bytes + 1)
            return self._printed.decode(errors="replace")
        path.parent.mkdir(parents=True, exist_ok=True)
        return f"Wrote {path.write_bytes(action.text.encode())} bytes."

    def _run(self, action: RunProgram) -> str:
        process = psutil.Popen(
            action.command,
            cwd=Path.home(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        )

        def collect() -> None:
            with process.stdout as output:
                while piece := output.read(65_536):
                    self._printed += piece[: self._most_bytes + 1 - len(self._printed)]

        reader = threading.Thread(target=collect, daemon=True)
        reader.start()
        try:
            while process.poll() is None:
                self._check()
                time.sleep(_TICK_SECONDS)
        except BaseException:
            with suppress(psutil.NoSuchProcess):
                for each in (process, *process.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
            process.wait()
            raise
        reader.join(_SETTLE_SECONDS / 2)  # A window that it opened may hold the pipe for hours.
        return f"Exit code {process.returncode}.\n{self._printed.decode(errors='replace')}"
