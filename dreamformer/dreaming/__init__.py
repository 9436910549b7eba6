"""The parts of `dream`: its clips, predictions, errors and pictures."""
