"""A monitor run over exports: once, or step by step through their past."""
