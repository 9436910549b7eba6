"""Policies from elsewhere: any Python object, and any vla-eval or openpi server."""
