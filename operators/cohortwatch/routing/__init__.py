"""From facts to the shard that owns their id."""
