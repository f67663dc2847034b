"""A message from another program. It runs as a job, and all its text is from outside."""

from ..record.incoming import Incoming
from ..record.runs.run import TO_OWNER, Terms


def from_webhook(text: str, key: str | None = None) -> Incoming:
    """Its reply goes to the owner."""
    terms = Terms(driver="job", channel=TO_OWNER, attended=True)
    key = f"webhook:{key}" if key else None
    return Incoming(text, terms=terms, speaker="Webhook", origin="external", key=key)
