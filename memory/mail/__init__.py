"""Mail in memory, as conversations."""
