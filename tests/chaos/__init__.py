"""Workers on a live feed through seeded faults, checked against the oracle. `make chaos` runs it at length."""
