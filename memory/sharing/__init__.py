"""What other programs keep in the record, and how it knows what they have sent before."""
