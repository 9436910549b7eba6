"""GAIA-1's world model, a causal Transformer over text, image and action tokens; and IRIS's."""
