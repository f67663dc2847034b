"""What is known: facts, where they came from, when they held, and portraits made of them."""
