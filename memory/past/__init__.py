"""Reading the past on purpose: filters, lists, outlines, and what surrounds a memory."""
