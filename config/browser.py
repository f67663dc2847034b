"""The settings of the agent's browser."""

from .sections import SettingsSection


class BrowserSettings(SettingsSection):
    """[browser]: Chromium, for pages that need JavaScript, clicks or forms."""

    enabled: bool = False
    path: str | None = None
    """Its program, if that is not on PATH."""
    sandbox: bool = True
    """Chromium's own, which some containers and systems deny it."""
