"""All of a home as files that a person can read, and the way back."""
