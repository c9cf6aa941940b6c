"""A seeded study of the statistics, through the code that the product runs."""
