"""Topologies: how nodes are wired."""
