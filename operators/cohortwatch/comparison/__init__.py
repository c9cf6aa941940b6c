"""Whether a challenger is better, as numbers. The report puts them into words."""
