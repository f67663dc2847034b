"""The [night], [thinking], [events] settings."""

from .section import Section


class NightSettings(Section):
    pass


class ThinkingSettings(Section):
    pass


class EventSettings(Section):
    pass
