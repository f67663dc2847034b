"""How often recall finds the messages that answer a question, and at what cost."""
