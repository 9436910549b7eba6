"""The tokenizer learns alone from frames, and the other parts then learn from its latents."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dreamformer.interfaces.algorithm import Algorithm, Batch, Phase, Sampler, Step
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.world_model import WorldModel
from dreamformer_schemas.data import Subset

TOKENIZER, DYNAMICS = "tokenizer", "dynamics"


class LatentPhase(NamedTuple):
    start: float  # a share of the stage
    sampler: Callable[[DataSource, Subset], Sampler]
    losses: Callable[[Batch, Step], Losses]


class TokenizerFirst(Algorithm):
    """`sampler` draws the frames. With no phase on latents, they are all that it learns from."""

    model: WorldModel[Any]

    @abstractmethod
    def frame_losses(self, batch: Batch, step: Step) -> Losses: ...

    @abstractmethod
    def latent_phases(self) -> dict[str, LatentPhase]:
        """By name, in order."""

    def forward(self, batch: Batch, step: Step) -> Losses:
        phase = self.latent_phases().get(step.phase)
        return phase.losses(batch, step) if phase else self.frame_losses(batch, step)

    def phases(self) -> Sequence[Phase]:
        tokenizer, later = self.model.tokenizer, self.latent_phases()
        if not later:
            return super().phases()
        first, spared = [Phase(0, self.sampler, name=TOKENIZER)], 0.0
        if not any(weight.requires_grad for weight in tokenizer.parameters()):
            first, spared = [], min(phase.start for phase in later.values())
        return first + [
            Phase((phase.start - spared) / (1 - spared), phase.sampler, tokenizer, name)
            for name, phase in later.items()
        ]
