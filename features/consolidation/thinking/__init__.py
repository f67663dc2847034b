"""The thinking loop. It is handed a way to search and nothing else: it cannot import the record."""
