"""The cost of an imagined rollout: counted from a model's design (Table IV), and measured."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from dreamformer_schemas.base import Schema


class RolloutDesign(Schema):
    method: str
    tokenizer: str
    tokens_per_frame: PositiveInt
    passes_per_frame: PositiveInt | PositiveFloat
    attention: Literal["causal", "clip", "none"] = "causal"
    """`clip` is in both directions over `window` frames at once, with no cache."""
    window: PositiveInt | None = None
    """The frames that a fixed cache holds; none for a cache that grows."""
    restarts: bool = False
    """Whether a window that slides is computed again, token by token under a causal mask."""
    queries_per_token: PositiveInt = 1
    """Masked decoding queries every token of a frame again in each pass."""
    patches: PositiveInt = 1
    """Of a clip: the parts of the picture inside which attention stays."""


class RolloutCost(RolloutDesign):
    part: str | None = None
    """The registered sequence model; none for a row that is only published."""
    cached_formula: str = "0"
    cached_tokens: int = 0
    attention_formula: str = "0"
    attention_pairs: int = 0
    """The formula's value."""
    causal_pairs: int = 0
    """The same H frames, counting only the query-key pairs that a causal mask leaves."""
    rollout_cached_tokens: int = 0
    """For a rollout as it is run: H states, and so H - 1 predictions, after a real context."""
    rollout_pairs: int = 0
    context_pairs: int = 0
    """For the one pass over the context that fills a growing cache."""


class RolloutSize(Schema):
    horizon: int = 32
    context: int = 16
    batch: PositiveInt = 8
    width: PositiveInt = 128
    """With `depth`, of every registered model. A run's model keeps its own."""
    depth: PositiveInt = 4
    repeats: PositiveInt = 3

    @property
    def frames(self) -> int:
        return self.context + self.horizon - 1


class MeasuredRollout(Schema):
    name: str
    tokens_per_frame: int
    parameters: int
    frames_per_second: float
    """Predicted frames of the whole batch, in fp32 and with no gradients."""
    peak_mb: float
    """Beyond the weights."""


class MeasuredRollouts(Schema):
    size: RolloutSize
    device: str
    threads: int
    rows: list[MeasuredRollout]


class CostTable(Schema):
    horizon: int
    context: int
    rows: list[RolloutCost]
    undeclared: list[str] = []
    """Registered sequence models that give no design."""
    measured: MeasuredRollouts | None = None
