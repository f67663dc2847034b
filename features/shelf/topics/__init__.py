"""Topic slices: stretches of a thread about one thing, and the timeline that they make."""
