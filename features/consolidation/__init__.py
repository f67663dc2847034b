"""The profile, and the consolidation that keeps it and the facts in order."""
