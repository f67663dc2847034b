"""The [sandbox], [webhook] settings."""

from .section import Section


class SandboxSettings(Section):
    pass


class WebhookSettings(Section):
    pass
