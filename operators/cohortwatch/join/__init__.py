"""From facts to counts: the join of predictions and labels by case id."""
