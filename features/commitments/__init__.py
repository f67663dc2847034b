"""Commitments: what the owner promised or is waiting for, and what the agent promised."""
