"""The sandbox and the workspace."""

from .part import Part


class Sandboxing(Part):
    pass
