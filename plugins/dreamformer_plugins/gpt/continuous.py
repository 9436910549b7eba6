"""The same backbone over a continuous latent, whose change it predicts. Not in the paper."""

from torch import Tensor

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.nn.masks import masked_mean
from dreamformer.nn.noise import Noise
from dreamformer_plugins.gpt.backbone import Backbone

STEP = 0.1  # about the change of a standardised latent from one frame to the next


class ContinuousGPT(Backbone):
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
        # Absolute errors, since a point jumps when its object comes into sight.
        error = masked_mean((change - code.diff(dim=1)).abs(), latent.real) / STEP
        return Losses(error, {"dynamics": error})
