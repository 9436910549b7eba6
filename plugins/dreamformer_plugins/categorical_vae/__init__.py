"""The scaled categorical VAE: every view of a frame in one token (section IV-B)."""
