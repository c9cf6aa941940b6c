"""Every stated limit. The docs list them under these names."""

EVENT_BYTES = 4 << 20
NESTING = 64
COHORTS = 5_000
COHORT_COMBINATIONS = 2**31
CLASSES = 100
LIVE_VERSIONS = 200
VERSION_CHARACTERS = 200
EVENTS_PER_ID = 1_000
SHARDS = 256
FUTURE = 24 * 3600 * 10**6  # microseconds by which an event may be ahead of the clock
MONITOR_BYTES = 1 << 20
