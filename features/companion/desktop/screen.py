"""Screen memory: reads the window in front when it has changed, and keeps its new lines."""

import re
from datetime import date, datetime

import numpy as np

from ....memory.reading.pictures import Ocr
from ..protocol import CAPTURE_CHARS, LABEL_CHARS, Capture
from .discretion import shows_everthread, without_secrets
from .display import DesktopScreen, for_ocr
from .switches import DesktopSettings
from .windows import DesktopWindow

LOOK_SECONDS = 3
_CHANGED_SAMPLES = 50  # More than a blinking cursor or a ticking clock.
_MOST_RESTLESS_LOOKS = 5
_DENSE_WIDTH = 2_200
_UNREAD_COUNT = re.compile(r"\(\d+\)|\W")


class SeenLines:
    """What each window has shown today, as hashes. Tomorrow it counts as seen anew."""

    def __init__(self) -> None:
        self._day: date | None = None
        self._seen: set[int] = set()

    def capture(self, app: str, title: str, text: str, time: datetime) -> Capture | None:
        """The new lines, without their secrets. None if there are none."""
        if time.date() != self._day:
            self._day, self._seen = time.date(), set()
        window, new = (app, _UNREAD_COUNT.sub("", title)), []
        for line in without_secrets(text).split("\n"):
            letters = "".join(filter(str.isalnum, line.casefold()))
            if len(letters) > 1 and (key := hash((window, letters))) not in self._seen:
                self._seen.add(key)
                new.append(line)
        if not new or shows_everthread(text):
            return None
        title, text = without_secrets(title)[:LABEL_CHARS], "\n".join(new)[:CAPTURE_CHARS]
        return Capture(time=time, app=app[:LABEL_CHARS], title=title, text=text)


class ScreenReader:
    """Call `look` every few seconds. It runs OCR only once a changed window has come to rest."""

    def __init__(self, display: DesktopScreen) -> None:
        self._display, self._lines = display, SeenLines()
        self._window: DesktopWindow | None = None
        self._last = self._read = np.empty(0)
        self._restless = 0

    def look(self, settings: DesktopSettings) -> Capture | None:
        display = self._display
        window = display.front()
        if not window or display.is_hidden(window, settings):
            self._window = None
            return None
        last, self._last = self._last, display.sample(window.box)
        if window != self._window:  # It may still show the pixels of the one before.
            self._window, self._read, self._restless = window, np.empty(0), 0
            return None
        if not _differ(self._last, self._read):
            return None
        self._restless += 1
        if _differ(self._last, last) and self._restless < _MOST_RESTLESS_LOOKS:
            return None
        self._read, self._restless = self._last, 0
        return self._read_window(window, settings)

    def _read_window(self, window: DesktopWindow, settings: DesktopSettings) -> Capture | None:
        display, time = self._display, datetime.now().astimezone()
        if not display.may_read(window, settings):
            return None
        picture = display.picture(settings, window)
        if display.front() != window:
            return None
        scale = 1 if picture.width > _DENSE_WIDTH else 2
        blocks = Ocr(settings.languages).blocks(for_ocr(picture, scale))
        text = "\n".join(block.text for block in blocks if block.is_legible)
        return self._lines.capture(window.app, window.title, text, time)


def _differ(one: np.ndarray, other: np.ndarray) -> bool:
    return one.shape != other.shape or int(np.count_nonzero(one != other)) > _CHANGED_SAMPLES
