"""People, places and things, and the graph that links them to what is remembered."""
