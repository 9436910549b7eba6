"""Writing a run out for others."""
