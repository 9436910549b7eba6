"""Files, weights, devices, processes, signals, progress and pretrained models."""
