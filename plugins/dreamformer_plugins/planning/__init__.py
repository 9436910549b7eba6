"""Planners, which choose a policy's actions by what the world model dreams of them."""
