"""Training curves as TensorBoard's event files, inside the run."""
