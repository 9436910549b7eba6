"""The poses in every view and the robot's own readings, as one standardised vector."""

import torch
from torch import Tensor, nn

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.tokenizer import Latent, Tokenizer, Views
from dreamformer.nn.noise import Noise
from dreamformer.nn.pixels import rarity_weights, to_signed
from dreamformer.nn.readings import reading_columns
from dreamformer_plugins.sprites.config import POSE, SpritesConfig
from dreamformer_plugins.sprites.view import View
from dreamformer_schemas.data import DataSpec

LEAST_SPREAD = 0.01  # so that a value that never moves is not magnified
TRIED_ON = 64  # frames, in which each sprite is turned round
TELLING = 2  # times the error, when it is turned round, shows that its angle means something


class Sprites(Tokenizer):
    """It works in fp32, since bf16 would round a position to a pixel."""

    mean: Tensor
    spread: Tensor
    kept: Tensor

    def __init__(self, config: SpritesConfig, data: DataSpec) -> None:
        super().__init__()
        self.config, self.readings = config, config.readings(data)
        self.views = {name: View(config, size) for name, size in sorted(data.cameras.items())}
        self.layers = nn.ModuleList(self.views.values())
        width = config.latent(data).width
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.register_buffer("kept", torch.ones(width))

    def initialise(self, views: Views) -> None:
        for name, view in self.views.items():
            view.initialise(views[name].flatten(0, 1))

    def encode(self, views: Views) -> Tensor:
        return ((self._measure(views) - self.mean) / self.spread * self.kept).unsqueeze(2)

    def sample(self, code: Tensor, noise: Noise) -> Latent:
        return Latent(code.float(), code.float())

    def decode(self, z: Tensor) -> Views:
        decoded = self._decode(z.flatten(0, 2) * self.kept * self.spread + self.mean)
        return {name: frames.unflatten(0, z.shape[:2]) for name, frames in decoded.items()}

    def losses(self, views: Views, latent: Latent) -> Losses:
        measured = latent.z.flatten(0, 2) * self.spread + self.mean
        error = torch.stack(list(self._errors(views, measured).values())).sum()
        return Losses(error, {"reconstruction": error})

    @torch.no_grad()
    def calibrate(self, views: Views) -> None:
        """The angle of a round object is noise, which the latent leaves out."""
        measured = self._measure(views)
        spread, mean = torch.std_mean(measured, dim=(0, 1))
        self.mean.copy_(mean)
        self.spread.copy_(spread + LEAST_SPREAD)
        few = {name: frames[:TRIED_ON] for name, frames in views.items()}
        measured = measured[:TRIED_ON].flatten(0, 1)
        usual = self._errors(few, measured)
        for number, name in enumerate(n for n in self.views for _ in range(self.config.sprites)):
            angle, turned = slice(number * POSE + 2, (number + 1) * POSE), measured.clone()
            turned[:, angle] *= -1
            self.kept[angle] = self._errors(few, turned)[name] > TELLING * usual[name]

    def _errors(self, views: Views, measured: Tensor) -> dict[str, Tensor]:
        errors = {}
        for name, decoded in self._decode(measured).items():
            frames = views[name].flatten(0, 1)
            weights = rarity_weights(frames, self.config.rarity)
            errors[name] = ((decoded - to_signed(frames)).square() * weights).sum() / len(frames)
        return errors

    def _decode(self, measured: Tensor) -> Views:
        shape = len(self.views), self.config.sprites, POSE
        poses = measured[:, : shape[0] * shape[1] * POSE].unflatten(1, shape).unbind(1)
        with torch.autocast(measured.device.type, enabled=False):
            pairs = zip(self.views.items(), poses, strict=True)
            return {name: view.decode(its) for (name, view), its in pairs}

    def _measure(self, views: Views) -> Tensor:
        with torch.autocast(self.mean.device.type, enabled=False):
            seen = [
                view.find(to_signed(views[name].flatten(0, 1))).view(*views[name].shape[:2], -1)
                for name, view in self.views.items()
            ]
        return torch.cat([*seen, *reading_columns(views, self.readings)], dim=-1)
