"""The [mcp] settings."""

from .section import Section


class McpSettings(Section):
    pass
