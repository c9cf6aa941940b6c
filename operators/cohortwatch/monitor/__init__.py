"""The monitor file: what is watched, and by which rules."""
