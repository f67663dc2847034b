"""Histories from files."""
