"""Every stated limit. The docs list them under these names."""

from cohortwatch.instants import DAY

EVENT_BYTES = 4 << 20
NESTING = 64
CASES_PER_MESSAGE = 100_000
COHORTS = 5_000
COHORT_COMBINATIONS = 2**31
CLASSES = 100
LIVE_VERSIONS = 200
VERSION_CHARACTERS = 200
EVENTS_PER_ID = 1_000
SHARDS = 256
LEAST_CHANCE = 1e-6  # with which a case can have been observed
FUTURE = DAY  # how far an event may be ahead of the clock
MONITOR_BYTES = 1 << 20
MONITOR_VALUES = 50_000
BACKTEST_STEPS = 10_000
HISTORY_ENTRIES = 200
REPLAYED_COMPARISONS = 8
DURATION = 3650 * DAY
WHOLE_FILE_BYTES = 512 << 20  # unpacked, of the exports that cannot be streamed: a workbook, or one JSON list
ROWS_PER_TRANSACTION = 100_000  # changed rows among which the order of simultaneous changes is kept
