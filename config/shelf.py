"""The [shelf] settings."""

from .section import Section


class ShelfSettings(Section):
    pass
