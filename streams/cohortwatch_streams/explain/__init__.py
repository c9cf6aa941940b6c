"""`explain`: a finding's events, read again from files or topics."""
