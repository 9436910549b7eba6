"""GAIA-1's video decoder: a diffusion U-Net that paints clips from their tokens."""
