"""A policy at work: what it is shown, and acting in batches."""
