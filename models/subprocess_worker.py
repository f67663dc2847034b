"""Calls functions in a child process, which can be stopped and gives its memory back."""

import asyncio
import atexit
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from ..config.errors import EverthreadError, InputError, one_line

T = TypeVar("T")

_IDLE_SECONDS = 300


class SubprocessWorker:
    """Runs one call at a time in a child process, which starts when needed and ends when idle."""

    def __init__(self) -> None:
        self._busy = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._idle: threading.Timer | None = None
        self._held = ExitStack()
        atexit.register(self._end)

    async def call(self, function: Callable[..., T], *arguments: Any, seconds: float) -> T:
        """The function's result. Raises its own EverthreadError, or else InputError."""
        stopped = threading.Event()
        task = pickle.dumps((function, arguments))
        try:
            result = await asyncio.to_thread(self._call, task, seconds, stopped)
        finally:
            stopped.set()
        if isinstance(result, EverthreadError):
            raise result
        return result

    def call_blocking(self, function: Callable[..., T], *arguments: Any, seconds: float) -> T:
        """Like `call`, for a caller that is not in an event loop."""
        stopped = threading.Event()
        try:
            result = self._call(pickle.dumps((function, arguments)), seconds, stopped)
        finally:
            stopped.set()
        if isinstance(result, EverthreadError):
            raise result
        return result

    def _call(self, task: bytes, seconds: float, stopped: threading.Event) -> Any:
        with self._busy:
            if stopped.is_set():
                return None
            process = self._running()
            assert process.stdin and process.stdout
            answered, late = threading.Event(), threading.Event()

            def watch() -> None:
                if not stopped.wait(seconds):
                    late.set()
                if not answered.is_set():
                    process.kill()

            threading.Thread(target=watch, daemon=True).start()
            try:
                process.stdin.write(task)
                process.stdin.flush()
                result = pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                self._end()
                cause = f"took more than {seconds:g} seconds" if late.is_set() else "crashed"
                return InputError(f"Reading it {cause}.")
            answered.set()
            self._idle = threading.Timer(_IDLE_SECONDS, self.stop)
            self._idle.daemon = True
            self._idle.start()
            return result

    def _running(self) -> subprocess.Popen[bytes]:
        if self._idle:
            self._idle.cancel()
        if self._process is None or self._process.poll() is not None:
            self._end()
            # A stopped process cannot delete its copy of the owner's file, so its parent does.
            scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            environment = os.environ | {"TMPDIR": self._held.enter_context(scratch)}
            self._process = subprocess.Popen(
                (sys.executable, "-P", "-m", __name__),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=environment,
            )
            self._held.enter_context(self._process)
            self._held.callback(self._process.kill)
        return self._process

    def stop(self) -> None:
        """End the child, once any call has returned. The next call starts another."""
        with self._busy:
            self._end()

    def _end(self) -> None:
        self._process = None
        with suppress(OSError):
            self._held.close()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not be taken for an answer.
    while sys.stdin.buffer.peek(1):  # pyright: ignore[reportAttributeAccessIssue]
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            result = function(*arguments)
        except EverthreadError as error:
            result = error
        except Exception as error:  # noqa: BLE001
            result = InputError(f"Reading it failed: {one_line(error, 200)}")
        pickle.dump(result, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
