"""Recipes, manifests and results as pydantic models. Nothing here imports torch."""
