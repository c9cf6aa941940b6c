"""Workers on a live feed through seeded faults, checked against the oracle."""
