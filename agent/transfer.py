"""Export, restore and backup."""

from .part import Part


class Transfer(Part):
    pass
