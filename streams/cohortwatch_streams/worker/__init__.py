"""The worker: Faust agents for intake, shards and evaluation, around the pure `cohortwatch.shards`."""
