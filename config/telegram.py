"""The [telegram], [proactive] settings."""

from .section import Section


class TelegramSettings(Section):
    pass


class ProactiveSettings(Section):
    pass
