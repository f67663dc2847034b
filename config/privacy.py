"""Keeps libraries from reporting home."""

import os

_SWITCHES = {
    "ANONYMIZED_TELEMETRY": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}


def disable_telemetry() -> None:
    """Call before the libraries are imported, since they read these once."""
    os.environ.update(_SWITCHES)
