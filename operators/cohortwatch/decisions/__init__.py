"""From counts to rates, verdicts and findings, as numbers. The report puts them into words."""
