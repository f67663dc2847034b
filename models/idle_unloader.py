"""Lets go of what is large once nobody has used it for a while."""

import ctypes
import sys
import threading
import time
from collections.abc import Callable

REST_SECONDS = 300.0


class IdleUnloader:
    def __init__(self, let_go: Callable[[], None]) -> None:
        self._let_go, self._lock = let_go, threading.Lock()
        self._due: float | None = None

    def put_off(self) -> None:
        """It is in use, so the wait starts again."""
        with self._lock:
            if self._due is None:
                threading.Thread(target=self._wait, name="everthread-rest", daemon=True).start()
            self._due = time.monotonic() + REST_SECONDS

    def _wait(self) -> None:
        while True:
            with self._lock:
                if (left := (self._due or 0) - time.monotonic()) <= 0:
                    self._due = None
                    break
            time.sleep(left)
        self._let_go()
        # glibc keeps freed memory for itself unless it is asked.
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)
