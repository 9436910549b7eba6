"""CALVIN's own simulator, driven from the user's unmodified checkout."""
