"""The desktop's windows and pixels, with what is off limits painted over."""

import sys
import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from ....memory.reading.pictures import Ocr
from .discretion import is_browser, is_off_limits, says_private
from .switches import DesktopSettings
from .windows import Box, DesktopWindow, system_windows

_TOOLBAR_POINTS, _BORDER_POINTS = 130, 16
_RAISE_TRIES, _RAISE_SECONDS = 40, 0.05


class DesktopScreen:
    """The screen, for several threads. Each call may raise if a window closes under it."""

    def __init__(self) -> None:
        import mss

        self._lock, self._screen, self._windows = threading.RLock(), mss.MSS(), system_windows()
        self._private: set[str] = set()
        self._ordinary: set[str] = set()

    def close(self) -> None:
        self._screen.close()

    @property
    def box(self) -> Box:
        every = self._screen.monitors[0]
        left, top = every["left"], every["top"]
        return left, top, left + every["width"], top + every["height"]

    def front(self) -> DesktopWindow | None:
        with self._lock:
            return self._windows.front()

    def windows(self) -> list[DesktopWindow]:
        """Those that show, from the bottom up."""
        with self._lock:
            return self._windows.shown()

    def raise_window(self, window: DesktopWindow) -> None:
        """Bring it to the front, and give that a moment."""
        with self._lock:
            self._windows.activate(window)
        for _ in range(_RAISE_TRIES):
            if (front := self.front()) and front.handle == window.handle:
                return
            time.sleep(_RAISE_SECONDS)

    def is_hidden(self, window: DesktopWindow, settings: DesktopSettings) -> bool:
        is_private = window.handle in self._private
        return is_private or is_off_limits(window.app, window.title, settings.never)

    def may_read(self, window: DesktopWindow, settings: DesktopSettings) -> bool:
        """Whether it is not hidden and, if it is a browser, has shown an ordinary toolbar.

        Chrome's title does not say that a window is private. Only its toolbar does.
        """
        if is_browser(window.app) and not self.is_hidden(window, settings):
            self._check_toolbar(window, settings)
        is_known = not is_browser(window.app) or window.handle in self._ordinary
        return is_known and not self.is_hidden(window, settings)

    def _check_toolbar(self, window: DesktopWindow, settings: DesktopSettings) -> None:
        left, top, right, _ = window.box
        height = max(_TOOLBAR_POINTS, (self.box[3] - self.box[1]) // 8)
        corner, windows = (max(left, right - 4 * height), top, right, top + height), self.windows()
        self._ordinary &= {each.handle for each in windows}  # A closed one's handle is used again.
        is_outside = right > self.box[2] + _BORDER_POINTS or top < self.box[1] - _BORDER_POINTS
        if is_outside or any(each.overlaps(corner) for each in self.above(windows, window)):
            return
        blocks = Ocr(settings.languages).blocks(for_ocr(self._picture(corner), 3), sparse=True)
        is_private = any(says_private(block.text) for block in blocks)
        (self._private if is_private else self._ordinary).add(window.handle)

    def sample(self, box: Box) -> np.ndarray:
        """One in nine of the box's pixels, enough to tell that it has changed."""
        return np.asarray(self._grab(box))[::3, ::3, 1].copy()

    def picture(self, settings: DesktopSettings, only: DesktopWindow | None = None) -> Image.Image:
        """The screen or one window. What is hidden, or lies over that one window, is blank."""
        box = self._on_screen(only.box if only else self.box)
        before = self.windows()
        picture = self._picture(box)
        for windows in (before, self.windows()):  # One may open or move meanwhile.
            for each in self._to_blank(windows, settings, only):
                left, top, right, bottom = each.box
                scale = picture.width / (box[2] - box[0])  # A Retina point is several pixels.
                place = (left - box[0], top - box[1], right - box[0], bottom - box[1])
                left, top, right, bottom = (round(scale * edge) for edge in place)
                picture.paste("gray", (left, top, right, bottom))
        return picture

    def above(self, windows: Sequence[DesktopWindow], one: DesktopWindow) -> list[DesktopWindow]:
        """Those of the windows that are known to lie over this one."""
        handles = [each.handle for each in windows]
        if sys.platform == "darwin" or one.handle not in handles:
            return []
        return list(windows[handles.index(one.handle) + 1 :])

    def _to_blank(
        self,
        windows: Sequence[DesktopWindow],
        settings: DesktopSettings,
        only: DesktopWindow | None,
    ) -> list[DesktopWindow]:
        if only and sys.platform != "darwin" and any(x.handle == only.handle for x in windows):
            return self.above(windows, only)
        # A browser whose toolbar has never been seen may be private.
        return [
            each
            for each in windows
            if self.is_hidden(each, settings)
            or (is_browser(each.app) and each.handle not in self._ordinary)
        ]

    def _on_screen(self, box: Box) -> Box:
        screen = self.box
        left, top = (min(max(box[at], screen[at]), screen[at + 2] - 1) for at in (0, 1))
        return (
            left,
            top,
            max(left + 1, min(box[2], screen[2])),
            max(top + 1, min(box[3], screen[3])),
        )

    def _grab(self, box: Box) -> Any:
        with self._lock:
            return self._screen.grab(self._on_screen(box))

    def _picture(self, box: Box) -> Image.Image:
        shot = self._grab(box)
        return Image.frombytes("RGB", shot.size, shot.bgra, "raw", "BGRX")


def for_ocr(picture: Image.Image, scale: int) -> Image.Image:
    """Tesseract wants dark letters, and larger ones than a screen's."""
    grey = picture.convert("L")
    if np.median(np.asarray(grey)[::4, ::4]) < 128:
        grey = ImageOps.invert(grey)
    return grey.resize((grey.width * scale, grey.height * scale), Image.Resampling.BICUBIC)
