"""The cost of an imagined rollout (Table IV), from a world model's declared design."""

from pydantic import PositiveInt

from dreamformer_schemas.base import Schema


class RolloutDesign(Schema):
    method: str
    tokenizer: str
    tokens_per_frame: PositiveInt
    passes_per_frame: PositiveInt
    window: PositiveInt | None = None
    """The frames that a fixed cache holds; none for a cache that grows."""
    queries_per_token: PositiveInt = 1
    """Masked decoding queries every token of a frame again in each pass."""


class RolloutCost(RolloutDesign):
    cached_formula: str
    cached_tokens: int
    attention_formula: str
    attention_pairs: int
    """The formula's value."""
    causal_pairs: int
    """The same H frames, counting only the query-key pairs that a causal mask leaves."""
    rollout_cached_tokens: int
    """For a rollout as it is run: H states, and so H - 1 predictions, after a real context."""
    rollout_pairs: int
    context_pairs: int
    """For the one pass over the context that fills a growing cache."""


class CostTable(Schema):
    horizon: int
    context: int
    rows: list[RolloutCost]
