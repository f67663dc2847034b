"""Settings, paths, limits and errors."""
