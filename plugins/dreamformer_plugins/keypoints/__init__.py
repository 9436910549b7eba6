"""A continuous latent of keypoints: not in the paper, but learnt in minutes on a CPU."""
