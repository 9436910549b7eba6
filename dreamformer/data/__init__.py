"""The frame store, window sampling and the latent cache."""
