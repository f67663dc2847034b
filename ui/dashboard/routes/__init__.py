"""The routes that the dashboard's pages call: one module a group, each with a `router`."""
