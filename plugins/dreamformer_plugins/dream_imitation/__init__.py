"""The second stage: a goal-conditioned actor-critic, trained in imagination (section IV-D)."""
