"""One module for each protocol that `model.api` can name."""
