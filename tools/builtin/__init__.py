"""The tools that every agent has: for memory, personalities, tasks and finding other tools."""
