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
