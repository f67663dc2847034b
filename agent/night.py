"""The profile, consolidation, and what the agent does while the owner is away."""

from .part import Part


class Night(Part):
    pass
