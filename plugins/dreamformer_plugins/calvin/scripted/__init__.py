"""A script for CALVIN's 34 tasks, and the play that it records."""
