"""A browser for pages that need JavaScript, clicks or forms."""
