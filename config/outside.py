"""The [search], [images], [speech] settings."""

from .section import Section


class SearchSettings(Section):
    pass


class ImageSettings(Section):
    pass


class SpeechSettings(Section):
    pass


class McpServer(Section):
    pass
