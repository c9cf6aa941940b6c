"""From successive reports to alert events."""
