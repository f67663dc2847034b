"""Topic slices and the shelf of episodes."""

from .part import Part


class Shelving(Part):
    pass
