"""Messages on their way to and from the agent."""
