"""Where graph state is saved, and how long it is kept."""
