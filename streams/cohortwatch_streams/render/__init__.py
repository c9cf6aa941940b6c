"""A report for people: as text for a terminal, and as a web page."""
