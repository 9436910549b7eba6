"""Table IV: what a rollout costs in cached tokens and in query-key pairs."""

from typing import Any

from dreamformer.registry import installed, sequence_models
from dreamformer_schemas.base import UserError
from dreamformer_schemas.cost import CostTable, RolloutCost, RolloutDesign

LONGEST = 1_000_000


def cost_table(horizon: int = 32, context: int = 16) -> CostTable:
    """A row for each published design, and for each registered sequence model."""
    for name, value, least in (("horizon", horizon, 1), ("context", context, 0)):
        if not least <= value <= LONGEST:
            raise UserError(f"--{name} {value}: give a number from {least} to {LONGEST:,}.")
    own = {config.name: config.design() for config in sequence_models()}
    designs = [(None, design) for design in installed().designs] + list(own.items())
    rows = [rollout_cost(design, horizon, context, name) for name, design in designs if design]
    undeclared = [name for name, design in own.items() if not design]
    return CostTable(horizon=horizon, context=context, rows=rows, undeclared=undeclared)


def rollout_cost(
    design: RolloutDesign, horizon: int, context: int, part: str | None = None
) -> RolloutCost:
    count = {"causal": _causal, "clip": _clip_by_clip, "none": _recurrent}[design.attention]
    return RolloutCost(**design.model_dump(), part=part, **count(design, horizon, context))


def _causal(design: RolloutDesign, horizon: int, context: int) -> dict[str, Any]:
    tokens, queries, window = design.tokens_per_frame, design.queries_per_token, design.window
    frames = context + horizon - 1  # the last state is predicted, but never fed back

    def pairs(count: int) -> int:
        """Over the first `count` frames. A fixed window attends frame by frame."""
        if window is None:
            return queries * _triangle(tokens * count)
        filling = min(count, window)
        if design.restarts:
            return _triangle(tokens * filling) + (count - filling) * _triangle(tokens * window)
        return queries * tokens**2 * (_triangle(filling) + (count - filling) * window)

    attention = queries * tokens**2 * (window or horizon) * horizon
    each, squared = (f"{tokens}·", f"{tokens}²·") if tokens > 1 else ("", "")
    again = f"{queries}·" if queries > 1 else ""
    return {
        "cached_formula": each + ("C" if window else "H"),
        "cached_tokens": tokens * (window or horizon),
        "attention_formula": again + squared + ("C·H" if window else "H²"),
        "attention_pairs": attention,
        "causal_pairs": attention if window else pairs(horizon),
        "rollout_cached_tokens": tokens * min(frames, window or frames),
        "rollout_pairs": pairs(frames) - pairs(context),
        "context_pairs": 0 if window else pairs(context),
    }


def _clip_by_clip(design: RolloutDesign, horizon: int, context: int) -> dict[str, Any]:
    """Nothing is cached. As run, each clip begins with one known frame."""
    tokens, passes, clip = design.tokens_per_frame, design.queries_per_token, design.window or 2
    each_frame = passes * tokens**2 * clip // design.patches
    return {
        "attention_formula": f"{passes}·{tokens}²·C·H/{design.patches}",
        "attention_pairs": each_frame * horizon,
        "causal_pairs": each_frame * horizon,
        "rollout_pairs": each_frame * clip * -(-(horizon - 1) // (clip - 1)),
    }


def _recurrent(design: RolloutDesign, horizon: int, context: int) -> dict[str, Any]:
    return {}


def _triangle(count: int) -> int:
    return count * (count + 1) // 2
