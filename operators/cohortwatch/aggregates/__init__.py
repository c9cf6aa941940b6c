"""Counts per version, time bucket and cohort: all that the statistics ever see."""
