"""The Transformer backbone of Eq. 2, and rollouts from a cached context."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from dreamformer.interfaces.sequence_model import Act, SequenceModel, States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.noise import Noise
from dreamformer.nn.transformer import Block
from dreamformer_plugins.gpt.caches import CACHES
from dreamformer_plugins.gpt.config import BackboneConfig
from dreamformer_plugins.gpt.positions import Positions
from dreamformer_schemas.parts import LatentSpec

Function = TypeVar("Function", bound=Callable[..., Tensor])


@cache
def _compiled(function: Function) -> Function:
    return torch.compile(function, dynamic=False)  # type: ignore[return-value]


class Backbone(SequenceModel):
    """h_t sums up the tokens before t: z_<t and a_<t. With no history it is zero."""

    def __init__(
        self, config: BackboneConfig, latent: LatentSpec, action_size: int, frames: int
    ) -> None:
        super().__init__()
        self.config = config
        self.capacity = frames - 1  # tokens: the last frame of a training sequence is only a target
        self.fuse = nn.Sequential(
            nn.Linear(latent.width + action_size, config.width),
            nn.LayerNorm(config.width),
            nn.GELU(),
            nn.Linear(config.width, config.width),
        )
        self.positions = Positions(config, self.capacity)
        shape = config.width, config.heads, config.expansion, config.dropout
        self.blocks = [Block(*shape) for _ in range(config.blocks)]
        self.layers = nn.ModuleList(self.blocks)
        self.norm = nn.LayerNorm(config.width)
        self.predictor = nn.Linear(config.width, latent.width)

    def token(self, z: Tensor, actions: Tensor) -> Tensor:
        """(B, T, 1, latent width) and (B, T, A) -> (B, T, width)"""
        token: Tensor = self.fuse(torch.cat([z.flatten(2), actions], dim=-1))
        return token

    @abstractmethod
    def prior(self, h: Tensor) -> Tensor:
        """What h (B, T, width) predicts of its frame's latent."""

    @abstractmethod
    def draw(self, prior: Tensor, before: Tensor, noise: Noise) -> Tensor:
        """That latent (B, T, 1, latent width), given the one of the frame before."""

    def observe(self, latent: Latent, actions: Tensor) -> States:
        tokens = self.token(latent.z[:, :-1], actions)
        outputs, keys_values = self._attend_causally(tokens)
        return States(pad(outputs, (0, 0, 1, 0)), latent.z, memory=(tokens, keys_values))

    def imagine(self, observed: States, start: int, act: Act, steps: int, noise: Noise) -> States:
        seen, keys_values = observed.memory
        tokens, position = [seen[:, :start]], start
        new_cache = CACHES[self.config.cache]
        caches = [new_cache(layer[..., :start, :], steps) for layer in keys_values]
        # Outside attention every shape of a step is static, so each function compiles once.
        layers = (Backbone.token, Block.before_attention, Block.after_attention, type(self).prior)
        fuse, before, after, prior = map(_compiled, layers) if self.config.compile else layers
        first = observed.between(start, start + 1)
        states = [States(first.h, first.z.clone(memory_format=torch.contiguous_format))]
        for step in range(steps):
            if position == self.capacity:  # past the trained length: start again from its last half
                position = self.capacity // 2
                tokens = [torch.cat(tokens, dim=1)[:, self.capacity - position :]]
                caches = [new_cache(layer, steps) for layer in self._attend_causally(tokens[0])[1]]
            tokens.append(fuse(self, states[-1].z, act(states[-1], step)))
            x, rotations = self.positions(tokens[-1], position)
            for block, layer in zip(self.blocks, caches, strict=True):
                x = after(block, x, layer.attend(before(block, x, rotations)))
            h = self.norm(x)
            states.append(States(h, self.draw(prior(self, h), states[-1].z, noise)))
            position += 1
        return States.joined(states)

    def _attend_causally(self, tokens: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The outputs (B, T, width), and each layer's keys and values."""
        x, rotations = self.positions(tokens, 0)
        keys_values = []
        for block in self.blocks:
            qkv = block.before_attention(x, rotations)
            keys_values.append(qkv[1:])
            attended = scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], is_causal=True)
            x = block.after_attention(x, attended)
        return self.norm(x), keys_values
