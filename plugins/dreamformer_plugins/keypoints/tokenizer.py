"""The points of every view and the robot's own readings, as one standardised vector."""

import torch
from torch import Tensor, nn

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.tokenizer import Latent, Tokenizer, Views
from dreamformer.nn.masks import masked_mean
from dreamformer.nn.mlp import relu_mlp
from dreamformer.nn.noise import Noise
from dreamformer.nn.pixels import rarity_weights, to_signed
from dreamformer.nn.readings import reading_columns
from dreamformer_plugins.keypoints.config import KeypointsConfig
from dreamformer_plugins.keypoints.view import BACKDROPS, View
from dreamformer_schemas.data import DataSpec

LEAST_SPREAD = 0.01  # so that a value that never moves is not magnified
HAZE = 2  # times a point's noise is on the mean colour, so that it tells of nothing that moves
CONTRAST = 8  # scenes differ little in their mean colour


class Keypoints(Tokenizer):
    mean: Tensor
    spread: Tensor

    def __init__(self, config: KeypointsConfig, data: DataSpec) -> None:
        super().__init__()
        self.config, self.cameras, self.readings = (
            config,
            sorted(data.cameras),
            config.readings(data),
        )
        self.views = [View(config, data.cameras[name]) for name in self.cameras]
        self.layers = nn.ModuleList(self.views)
        self.blend = relu_mlp(3, 32, BACKDROPS) if config.scenery else None
        for view in self.views:
            for layers in (view.features, view.heat, view.decoder):
                layers.to(memory_format=torch.channels_last)
        self.register_buffer("mean", torch.zeros(config.latent(data).width))
        self.register_buffer("spread", torch.ones_like(self.mean))

    def encode(self, views: Views) -> Tensor:
        return ((self._measure(views) - self.mean) / self.spread).unsqueeze(2)

    def sample(self, code: Tensor, noise: Noise) -> Latent:
        code = code.float()
        if not self.training:
            return Latent(code, code)
        return Latent(code, code + self.config.noise / self.spread * noise.normal(code.shape))

    def decode(self, z: Tensor) -> Views:
        measured = z.flatten(0, 2) * self.spread + self.mean
        decoded = self._decode(measured, measured[:, -3:])
        return {name: frames.unflatten(0, z.shape[:2]) for name, frames in decoded.items()}

    def points(self, z: Tensor) -> Tensor:
        size, shape = z.shape[-1], (len(self.views), self.config.points, -1)
        return torch.unflatten(z * self.spread[:size] + self.mean[:size], -1, shape)

    def losses(self, views: Views, latent: Latent) -> Losses:
        # Only a sequence's first frame is decoded: its neighbours would teach little more.
        config, errors, usual = self.config, [], []
        measured = latent.z[:, 0, 0] * self.spread + self.mean
        colour = measured[:, -3:]
        if config.scenery:  # from the frame itself, which the encoder may have seen recoloured
            haze = HAZE * (latent.z - latent.code)[:, 0, 0, -3:] * self.spread[-3:]
            colour = _mean_colour(views[config.scenery][:, 0]) + haze
        decoded = self._decode(measured, colour)
        for name, view in zip(self.cameras, self.views, strict=True):
            frames, weights = (
                to_signed(views[name][:, 0]),
                rarity_weights(views[name][:, 0], config.rarity),
            )
            errors.append(((decoded[name] - frames).square() * weights).sum())
            usual.append(view.usual_loss(frames))
        reconstruction = torch.stack(errors).sum() / len(latent.z)
        movement = masked_mean((latent.code.diff(dim=1) * self.spread).abs().sum(-1), latent.real)
        terms = {"reconstruction": reconstruction, "movement": movement}
        return Losses(reconstruction + config.slowness * movement + torch.stack(usual).sum(), terms)

    @torch.no_grad()
    def calibrate(self, views: Views) -> None:
        spread, mean = torch.std_mean(self._measure(views), dim=(0, 1))
        self.mean.copy_(mean)
        self.spread.copy_(spread + LEAST_SPREAD)

    def _decode(self, measured: Tensor, colour: Tensor) -> Views:
        shape = (len(self.views), self.config.points, 2 + self.config.values)
        points = measured[:, : shape[0] * shape[1] * shape[2]].unflatten(1, shape).unbind(1)
        blend = self.blend(CONTRAST * colour).softmax(-1) if self.blend else None
        return {
            name: view.decode(its, blend)
            for name, view, its in zip(self.cameras, self.views, points, strict=True)
        }

    def _measure(self, views: Views) -> Tensor:
        seen = [
            view.find(to_signed(views[name].flatten(0, 1))).view(*views[name].shape[:2], -1)
            for name, view in zip(self.cameras, self.views, strict=True)
        ]
        sensed = reading_columns(views, self.readings)
        scenery = [_mean_colour(views[self.config.scenery])] if self.config.scenery else []
        return torch.cat([*seen, *sensed, *scenery], dim=-1)


def _mean_colour(frames: Tensor) -> Tensor:
    return to_signed(frames[..., ::2, ::2, :]).mean((-3, -2))
