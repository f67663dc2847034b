"""Settings, with the inspector, the logs and usage."""
