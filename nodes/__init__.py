"""The steps of a turn: small functions of state and services."""
