"""The [backup] settings."""

from pydantic import PositiveInt

from .section import Section


class BackupSettings(Section):
    enabled: bool = True
    days: PositiveInt = 7
    """For how many days with changes a backup is kept."""
