"""A shard: its facts and counts, kept whole in a log. And the sum of all shards."""
