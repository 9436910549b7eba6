"""The paper's model-free baselines: GCBC, MCIL and HULC."""
