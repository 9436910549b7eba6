"""A policy at work: what it is shown, acting in batches, and serving it over a WebSocket."""
