"""From columns of raw events to facts."""
