"""Keeps libraries from reporting home."""

import os


def disable_telemetry() -> None:
    """Set the libraries' switches. Call it before they are imported, which is when they look."""
    os.environ.update(
        ANONYMIZED_TELEMETRY="False", HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1"
    )
