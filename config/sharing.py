"""The [mcp] settings."""

from .section import Section


class McpSettings(Section):
    allow_writes: bool = False
