"""The same backbone over a continuous latent, whose change it predicts. Not in the paper."""

from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.sequence_model import States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.masks import masked_mean
from dreamformer.nn.noise import Noise
from dreamformer_plugins.gpt.backbone import Backbone
from dreamformer_plugins.gpt.config import ContinuousGPTConfig

STEP = 0.1  # about the change of a standardised latent from one frame to the next


class ContinuousGPT(Backbone):
    config: ContinuousGPTConfig

    def prior(self, h: Tensor) -> Tensor:
        """(B, T, width) -> the change from the latent before, (B, T, 1, latent width)"""
        change: Tensor = self.predictor(h)
        return STEP * change.float().unsqueeze(2)

    def draw(self, prior: Tensor, before: Tensor, noise: Noise) -> Tensor:
        return before + prior

    def losses(self, latent: Latent, actions: Tensor, step: int) -> Losses:
        # With no KL term to hold it, an encoder that felt this loss would shrink to a constant.
        code = latent.code.detach()
        change = self.prior(self.observe(Latent(code, code), actions).h[:, 1:])
        error = self._error(change, code.diff(dim=1), latent.real)
        return Losses(error, {"dynamics": error})

    def rollout_loss(self, imagined: States, truth: Latent) -> Tensor:
        return self._error(imagined.z[:, 1:], truth.code[:, 1:], truth.real)

    def _error(self, guess: Tensor, truth: Tensor, real: Tensor | None) -> Tensor:
        # Large errors count linearly, since a point jumps when its object comes into sight.
        errors = smooth_l1_loss(guess, truth, reduction="none", beta=self.config.huber)
        return masked_mean(errors, real) / STEP
