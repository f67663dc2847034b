"""What the dashboard shows as it happens."""
