"""The Transformer backbone of Eq. 2, and rollouts from a cached context."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from dreamformer.interfaces.sequence_model import SequenceModel, States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.noise import Noise
from dreamformer.nn.transformer import Block
from dreamformer_plugins.gpt.caches import CACHES, ConcatenatedCache, PreallocatedCache
from dreamformer_plugins.gpt.config import BackboneConfig
from dreamformer_plugins.gpt.positions import Positions
from dreamformer_schemas.parts import LatentSpec


@cache
def _compiled[Function: Callable[..., Tensor]](function: Function) -> Function:
    return torch.compile(function, dynamic=False)  # type: ignore[return-value]


class Context(NamedTuple):
    """A rollout's carry."""

    tokens: list[Tensor]  # each (B, T, width)
    caches: list[PreallocatedCache | ConcatenatedCache]  # one for each layer
    position: int
    steps: int  # the most that the rollout takes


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

    def start(self, observed: States, at: int, steps: int, copies: int) -> Context:
        tokens, keys_values = observed.memory
        tokens, keys_values = tokens[:, :at], [layer[..., :at, :] for layer in keys_values]
        if copies > 1:
            tokens = tokens.repeat_interleave(copies, 0)
            keys_values = [layer.repeat_interleave(copies, 1) for layer in keys_values]
        return self._context(tokens, keys_values, steps)

    def step(
        self, state: States, action: Tensor, carry: Context, noise: Noise
    ) -> tuple[States, Context]:
        if carry.position == self.capacity:  # past the trained length: go on from its last half
            kept = torch.cat(carry.tokens, dim=1)[:, self.capacity - self.capacity // 2 :]
            carry = self._context(kept, self._attend_causally(kept)[1], carry.steps)
        # Outside attention every shape of a step is static, so each function compiles once.
        layers = (Backbone.token, Block.before_attention, Block.after_attention, type(self).prior)
        fuse, before, after, prior = map(_compiled, layers) if self.config.compile else layers
        token = fuse(self, state.z, action)
        x, rotations = self.positions(token, carry.position)
        for block, layer in zip(self.blocks, carry.caches, strict=True):
            x = after(block, x, layer.attend(before(block, x, rotations)))
        h = self.norm(x)
        following = carry._replace(tokens=[*carry.tokens, token], position=carry.position + 1)
        return States(h, self.draw(prior(self, h), state.z, noise)), following

    def _context(self, tokens: Tensor, keys_values: list[Tensor], steps: int) -> Context:
        caches = [CACHES[self.config.cache](layer, steps) for layer in keys_values]
        return Context([tokens], caches, tokens.shape[1], steps)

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
