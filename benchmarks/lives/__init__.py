"""Runs a made-up life against a capable model, scores it, and replays it without one."""
