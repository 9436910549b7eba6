"""Blocks that several plugins use."""
