"""Nodes and topologies that the agent proposes for itself."""
