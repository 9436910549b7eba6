"""GAIA-1's image tokenizer: a VQ-GAN whose codes are distilled from a frozen DINO model."""
