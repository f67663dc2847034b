"""Images: kept, described, made and edited."""
