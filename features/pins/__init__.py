"""What is always at hand: health, who the owner is, and standing instructions."""
