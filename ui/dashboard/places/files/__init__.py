"""Files and apps: the agent's workspace, and what it has made."""
