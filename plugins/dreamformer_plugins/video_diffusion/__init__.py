"""GAIA-1's video decoder: a diffusion U-Net that decodes clips from their tokens."""
