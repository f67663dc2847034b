"""Projections of the record that make it searchable."""
