"""The desktop's windows: by python-xlib on X11, and by PyWinCtl on Windows and macOS.

PyWinCtl knows X11 too, but there it connects to every display on the machine, and needs xrandr.
"""

import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, on the screen."""

_ASKED_BY_THE_USER = 2


@dataclass(frozen=True)
class DesktopWindow:
    """A window as it was at one moment."""

    handle: str
    app: str
    title: str
    box: Box

    def holds(self, x: int, y: int) -> bool:
        left, top, right, bottom = self.box
        return left <= x < right and top <= y < bottom

    def overlaps(self, box: Box) -> bool:
        left, top, right, bottom = self.box
        return left < box[2] and box[0] < right and top < box[3] and box[1] < bottom


class X11Windows:
    """Asks the window manager of `DISPLAY`."""

    def __init__(self) -> None:
        from Xlib.display import Display

        self._display = Display()
        self._root = self._display.screen().root

    def front(self) -> DesktopWindow | None:
        return next(iter(self._listed("_NET_ACTIVE_WINDOW")), None)

    def shown(self) -> list[DesktopWindow]:
        return self._listed("_NET_CLIENT_LIST_STACKING")

    def activate(self, window: DesktopWindow) -> None:
        from Xlib import X
        from Xlib.protocol.event import ClientMessage

        asking = ClientMessage(
            window=int(window.handle),
            client_type=self._display.get_atom("_NET_ACTIVE_WINDOW"),
            data=(32, [_ASKED_BY_THE_USER, X.CurrentTime, 0, 0, 0]),
        )
        self._root.send_event(asking, X.SubstructureRedirectMask | X.SubstructureNotifyMask)
        self._display.sync()

    def _listed(self, name: str) -> list[DesktopWindow]:
        from Xlib import X
        from Xlib.error import BadDrawable, BadWindow

        found = []
        for number in filter(None, self._property(self._root, name) or ()):
            window = self._display.create_resource_object("window", number)
            with suppress(BadWindow, BadDrawable):  # It has just closed.
                if window.get_attributes().map_state == X.IsViewable:
                    found.append(self._describe(window))
        return found

    def _describe(self, window: Any) -> DesktopWindow:
        size, at = window.get_geometry(), self._root.translate_coords(window, 0, 0)
        # With its frame, whose title bar would otherwise show in a screenshot.
        left, right, top, bottom = self._property(window, "_NET_FRAME_EXTENTS") or (0, 0, 0, 0)
        box = at.x - left, at.y - top, at.x + size.width + right, at.y + size.height + bottom
        title = self._property(window, "_NET_WM_NAME") or self._property(window, "WM_NAME") or b""
        app = (window.get_wm_class() or ("", ""))[1]
        return DesktopWindow(str(window.id), app, title.decode(errors="replace"), box)

    def _property(self, window: Any, name: str) -> Any:
        found = window.get_full_property(self._display.get_atom(name), 0)
        return found and found.value


class NativeWindows:
    """Asks Windows or macOS. macOS does not tell the windows' order."""

    def __init__(self) -> None:
        self._system: Any = import_module("pywinctl")

    def front(self) -> DesktopWindow | None:
        window = self._system.getActiveWindow()
        return self._describe(window) if window else None

    def shown(self) -> list[DesktopWindow]:
        every = reversed(self._system.getAllWindows())
        return [self._describe(x) for x in every if x.isVisible and not x.isMinimized]

    def activate(self, window: DesktopWindow) -> None:
        for each in self._system.getAllWindows():
            if str(each.getHandle()) == window.handle:
                each.activate()

    def _describe(self, window: Any) -> DesktopWindow:
        handle, app = str(window.getHandle()), window.getAppName()
        return DesktopWindow(handle, app, window.title, tuple(window.rect))


def system_windows() -> X11Windows | NativeWindows:
    return NativeWindows() if sys.platform in ("win32", "darwin") else X11Windows()
