"""Moved to `record.listing`."""

from ...record.listing import CHANGED, Listing

__all__ = ["CHANGED", "Listing"]
