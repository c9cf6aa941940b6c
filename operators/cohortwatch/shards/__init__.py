"""Counting a stream in pieces, exactly: what shards receive, store and report."""
