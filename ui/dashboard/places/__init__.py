"""The views and actions of each place. A module here is found by its `router`."""
