"""The owner's mailbox: it flows into memory, and the model can answer it."""
