"""Works out where the nodes of a picture go."""
