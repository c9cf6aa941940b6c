"""What a worker knows of each monitor. Its stages write it, and the server reads it."""
