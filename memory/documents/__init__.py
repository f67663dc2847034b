"""Files, cut into passages that can be recalled."""
