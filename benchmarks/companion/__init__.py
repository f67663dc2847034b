"""The companion's targets."""
