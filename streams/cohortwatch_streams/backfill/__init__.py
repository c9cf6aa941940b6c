"""History from files into a live monitor."""
