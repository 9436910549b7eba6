"""The RSSM. Unlike DreamFormer's, its posterior sees h, and so does its decoder."""

import torch
from torch import Tensor, nn

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.sequence_model import SequenceModel, States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn import categorical
from dreamformer.nn.noise import Noise
from dreamformer_plugins.rssm.config import RSSMConfig
from dreamformer_schemas.parts import LatentSpec


class NormedGRU(nn.Module):
    """Its gates are layer-normalised, and it leans toward keeping its state."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.gates = nn.Sequential(
            nn.Linear(inputs + width, 3 * width, bias=False), nn.LayerNorm(3 * width)
        )

    def forward(self, inputs: Tensor, h: Tensor) -> Tensor:
        reset, candidate, update = self.gates(torch.cat([inputs, h], dim=-1)).float().chunk(3, -1)
        return torch.lerp(h, (reset.sigmoid() * candidate).tanh(), (update - 1).sigmoid())


class RSSM(SequenceModel):
    def __init__(
        self, config: RSSMConfig, latent: LatentSpec, action_size: int, frames: int
    ) -> None:
        super().__init__()
        self.config = config
        width, hidden, z = config.width, config.hidden, config.categories * config.classes
        self.fuse = nn.Sequential(nn.Linear(z + action_size, hidden), *_activation(hidden))
        self.cell = NormedGRU(hidden, width)
        self.predictor = nn.Sequential(
            nn.Linear(width, hidden), *_activation(hidden), nn.Linear(hidden, z)
        )
        self.evidence = nn.Linear(latent.width, hidden, bias=False)
        self.belief = nn.Linear(width, hidden)
        self.corrector = nn.Sequential(*_activation(hidden), nn.Linear(hidden, z))
        self.readout = nn.Linear(width + z, latent.width)

    def advance(self, state: States, action: Tensor) -> Tensor:
        """One state (B, 1, ..) and its action -> the next h (B, 1, width)"""
        h: Tensor = self.cell(self.fuse(torch.cat([state.z.flatten(2), action], dim=-1)), state.h)
        return h

    def prior(self, h: Tensor) -> Tensor:
        """(B, T, width) -> log-probabilities (B, T, 1, categories, classes)"""
        return categorical.log_probabilities(self.predictor(h).unsqueeze(2), self.config.classes)

    def observe(self, latent: Latent, actions: Tensor) -> States:
        """The memory is the posterior's log-probabilities, shaped as the prior's."""
        evidence, states, posteriors = self.evidence(latent.code.flatten(2).float()), [], []
        h = latent.z.new_zeros(len(evidence), 1, self.config.width)
        for t, seen in enumerate(evidence.split(1, dim=1)):
            logits = self.corrector(self.belief(h) + seen).unsqueeze(2)
            posteriors.append(categorical.log_probabilities(logits, self.config.classes))
            draws = latent.z[:, t : t + 1, :, : self.config.categories]
            states.append(States(h, categorical.choose(posteriors[-1], draws)))
            if t < actions.shape[1]:
                h = self.advance(states[-1], actions[:, t : t + 1])
        return States.joined(states, torch.cat(posteriors, dim=1))

    def step(self, state: States, action: Tensor, carry: None, noise: Noise) -> tuple[States, None]:
        h = self.advance(state, action)
        return States(h, categorical.sample(self.prior(h), noise)), None

    def decodable(self, states: States) -> Tensor:
        embedding: Tensor = self.readout(states.features())
        return embedding.unsqueeze(2)

    def losses(self, latent: Latent, actions: Tensor, step: int) -> Losses:
        return self.learn(latent, actions, step)[1]

    def learn(self, latent: Latent, actions: Tensor, step: int) -> tuple[Latent, Losses]:
        states = self.observe(latent, actions)
        kl = categorical.balanced_kl(
            states.memory, self.prior(states.h), self.config.kl_balance, latent.real
        )
        losses = Losses(self.config.kl_weight * kl, {"kl": kl})
        return Latent(latent.code, self.decodable(states), latent.real), losses


def _activation(width: int) -> tuple[nn.Module, nn.Module]:
    return nn.LayerNorm(width, 1e-3), nn.ELU()
