"""DreamerV2's recurrent state-space model, and LUMOS, which is built on it."""
