from pydantic import NonNegativeFloat

from dreamformer_schemas.parts import Depth, GoalRewardConfig, Width


class JudgeConfig(GoalRewardConfig):
    """Learns whether a sentence was carried out between two latents, and how near that is."""

    width: Width = 256
    depth: Depth = 3
    noise: NonNegativeFloat = 0.05
    """On the latents that it learns from, since it will also judge dreamt ones."""
