"""Table IV: what a rollout costs in cached tokens and in query-key pairs."""

from dreamformer.registry import installed
from dreamformer_schemas.base import UserError
from dreamformer_schemas.cost import CostTable, RolloutCost, RolloutDesign
from dreamformer_schemas.parts import SequenceModelConfig

LONGEST = 1_000_000


def cost_table(horizon: int = 32, context: int = 16) -> CostTable:
    """A row for each published design, and for each registered sequence model."""
    for name, value, least in (("horizon", horizon, 1), ("context", context, 0)):
        if not least <= value <= LONGEST:
            raise UserError(f"--{name} {value}: give a number from {least} to {LONGEST:,}.")
    registry = installed()
    configs = [part.config(name=part.name) for part in registry.of_kind("sequence_model")]
    own = [config.design() for config in configs if isinstance(config, SequenceModelConfig)]
    rows = [rollout_cost(design, horizon, context) for design in registry.designs + own if design]
    return CostTable(horizon=horizon, context=context, rows=rows)


def rollout_cost(design: RolloutDesign, horizon: int, context: int) -> RolloutCost:
    tokens, queries, window = design.tokens_per_frame, design.queries_per_token, design.window
    frames = context + horizon - 1  # the last state is predicted, but never fed back

    def pairs(count: int) -> int:
        """Over the first `count` frames. A fixed window attends frame by frame."""
        if window is None:
            return queries * _triangle(tokens * count)
        filling = min(count, window)
        return queries * tokens**2 * (_triangle(filling) + (count - filling) * window)

    attention = queries * tokens**2 * (window or horizon) * horizon
    each, squared = (f"{tokens}·", f"{tokens}²·") if tokens > 1 else ("", "")
    again = f"{queries}·" if queries > 1 else ""
    return RolloutCost(
        **design.model_dump(),
        cached_formula=each + ("C" if window else "H"),
        cached_tokens=tokens * (window or horizon),
        attention_formula=again + squared + ("C·H" if window else "H²"),
        attention_pairs=attention,
        causal_pairs=attention if window else pairs(horizon),
        rollout_cached_tokens=tokens * min(frames, window or frames),
        rollout_pairs=pairs(frames) - pairs(context),
        context_pairs=0 if window else pairs(context),
    )


def _triangle(count: int) -> int:
    return count * (count + 1) // 2
