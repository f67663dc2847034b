"""How background work reads texts in batches, and what it does with one that fails."""
