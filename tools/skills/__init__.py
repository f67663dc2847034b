"""Skills: instructions in the SKILL.md format, loaded when a task calls for them."""
