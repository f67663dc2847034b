"""The Chat Completions protocol, as its clients really speak it."""
