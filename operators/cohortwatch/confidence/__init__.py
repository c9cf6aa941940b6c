"""Wealth from counts, and the bounds that follow from it. Nothing here knows of monitors or time."""
