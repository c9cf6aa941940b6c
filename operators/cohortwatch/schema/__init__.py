"""What stored records mean: their framing, their cohorts, and the revisions of the monitor file."""
