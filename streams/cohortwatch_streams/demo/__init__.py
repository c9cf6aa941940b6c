"""Simulated insurance claims, and the story that `cohortwatch demo` tells with them."""
