"""A report as web pages: live from a worker, or all in one file that needs no network."""
