"""The nodes of the act graph: the model, its prompt and its tool calls."""
