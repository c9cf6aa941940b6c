"""Which rules are broken, for whom and since when, as numbers. The report puts them into words."""
