"""The causal Transformer over one fused state-action token for each step (section IV-C)."""
