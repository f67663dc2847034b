"""The settings of the agent's browser."""

from .sections import SettingsSection


class BrowserSettings(SettingsSection):
    """[browser]: Chromium, for pages that need JavaScript, clicks or forms."""

    enabled: bool = False
    """Whether the agent has it."""
    path: str | None = None
    """Its program, if that is not on PATH."""
    sandbox: bool = True
    """Chromium's own sandbox, which some containers deny and root never has."""
