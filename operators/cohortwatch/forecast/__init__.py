"""What the pending cases are likely to show, from their scores or their first labels."""
