"""DINO-WM: a frame-causal predictor over the patch features of a frozen DINOv2."""
