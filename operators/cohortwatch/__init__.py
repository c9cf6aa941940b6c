"""The pure core of cohortwatch: no I/O, and time is always an argument."""
