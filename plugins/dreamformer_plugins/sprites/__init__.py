"""A latent of rigid poses, for a fixed camera that looks down on a plane."""
