"""The web, MCP servers, skills, images and settings, as tools."""

from .part import Part


class Outside(Part):
    pass
