"""The SQL database that holds everything else's truth."""
