"""A small window above all others, which says what is on and has the Pause button."""

import threading
import tkinter
from collections.abc import Callable

from ....config.errors import SettingsError
from .switches import Switches

_REFRESH_MILLISECONDS = 500


class Indicator:
    """It must be made and shown in the main thread. Closing it ends the companion."""

    def __init__(self, switches: Switches) -> None:
        try:
            self._root = root = tkinter.Tk(className="Everthread")
        except tkinter.TclError as error:
            raise SettingsError(f"The companion needs a desktop: {error}.") from None
        self._switches, self._shown = switches, ""
        root.title("Everthread companion")
        root.attributes("-topmost", True)
        root.resizable(False, False)
        root.focusmodel("active")  # It never takes the keyboard from the window that is in use.
        root.geometry("-16-64")  # At the top it would cover a browser's word for a private window.
        self._label = tkinter.Label(
            root, fg="white", padx=10, pady=6, justify="left", wraplength=260
        )
        self._button = tkinter.Button(root, command=self._toggle, width=7)
        self._label.pack(side="left", fill="y")
        self._button.pack(side="right", fill="y")

    def show(self, summary: Callable[[], str], closing: threading.Event) -> None:
        def refresh() -> None:
            self._root.after(_REFRESH_MILLISECONDS, refresh)
            if closing.is_set():
                self._root.destroy()
                return
            if self._root.state() == "iconic" and not self._switches.now().paused:
                self._root.deiconify()
            if (text := summary()) != self._shown:
                settings, self._shown = self._switches.now(), text
                is_on = settings.abilities and not settings.paused
                self._label.configure(text=text, bg="#b3261e" if is_on else "#555555")
                self._button.configure(text="Resume" if settings.paused else "Pause")

        refresh()
        self._root.mainloop()

    def _toggle(self) -> None:
        with self._switches.changing() as settings:
            settings.paused = not settings.paused
