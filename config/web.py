"""The [web] settings."""

from .section import Section


class WebSettings(Section):
    pass
