"""Reminders, scheduled turns and proactive messages."""

from .part import Part


class Scheduling(Part):
    pass
