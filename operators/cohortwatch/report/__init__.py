"""From counts to the report."""
