"""The homes of other personal agents: their conversations, memory, persona and skills."""
