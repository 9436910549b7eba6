"""The chain runner, its statistics and the report."""
