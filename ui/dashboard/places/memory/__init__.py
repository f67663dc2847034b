"""Memory: what the agent knows, to read and to mend."""
