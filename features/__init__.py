"""Abilities that own their code. Each is given what it needs, and none imports another."""
