"""Exports and monitor files on disk."""
