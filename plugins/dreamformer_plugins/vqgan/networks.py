"""The encoder, the decoder and the discriminator. Pictures are (frames, height, width, 3)."""

from itertools import pairwise

from einops import rearrange
from torch import Tensor, nn

from dreamformer.nn.tokens import learned
from dreamformer_plugins.vqgan.config import VQGANConfig


class Residual(nn.Module):
    """It begins as the identity, and so needs no norm, which would tie a token to every pixel."""

    def __init__(self, channels: int, kernel: int = 3) -> None:
        super().__init__()
        first, last = (nn.Conv2d(channels, channels, kernel, padding=kernel // 2) for _ in range(2))
        nn.init.zeros_(last.weight)
        self.layers = nn.Sequential(nn.SiLU(), first, nn.SiLU(), last)

    def forward(self, maps: Tensor) -> Tensor:
        change: Tensor = self.layers(maps)
        return maps + change


class Encoder(nn.Module):
    def __init__(self, config: VQGANConfig) -> None:
        super().__init__()
        self.patch, channels = config.patch, config.channels
        self.stem = nn.Linear(3 * config.patch**2, channels[0])
        self.places = learned(*(side // config.patch for side in config.size), channels[0])
        self.stages = nn.Sequential()
        for number, width in enumerate(channels):
            if number:
                self.stages.append(nn.Conv2d(channels[number - 1], width, 2, 2))
            self.stages.extend(Residual(width, config.encoder_kernel) for _ in range(config.blocks))
        self.project = nn.Linear(channels[-1], config.code_width)

    def forward(self, pictures: Tensor) -> Tensor:
        """-> (frames, N, code width)"""
        patches = rearrange(
            pictures, "n (h p) (w q) c -> n h w (p q c)", p=self.patch, q=self.patch
        )
        maps = self.stem(patches)
        maps = self.stages((maps + self.places.to(maps.dtype)).permute(0, 3, 1, 2))
        features: Tensor = self.project(rearrange(maps, "n c h w -> n (h w) c"))
        return features


class Decoder(nn.Module):
    def __init__(self, config: VQGANConfig) -> None:
        super().__init__()
        self.patch, self.grid, channels = config.patch, config.grid, config.channels[::-1]
        self.stem = nn.Linear(config.code_width, channels[0])
        self.places = learned(*config.grid, channels[0])
        self.stages = nn.Sequential()
        for number, width in enumerate(channels):
            if number:
                self.stages.append(nn.ConvTranspose2d(channels[number - 1], width, 2, 2))
            self.stages.extend(Residual(width) for _ in range(config.blocks))
        self.patches = nn.Linear(channels[-1], 3 * config.patch**2)
        self.backdrop = learned(*config.size, 3)

    def forward(self, z: Tensor) -> Tensor:
        """(frames, N, code width) ->"""
        maps = self.stem(z).unflatten(1, self.grid)
        maps = self.stages((maps + self.places.to(maps.dtype)).permute(0, 3, 1, 2))
        patches = self.patches(maps.permute(0, 2, 3, 1))
        pictures: Tensor = rearrange(patches, "n h w (p q c) -> n (h p) (w q) c", p=self.patch, c=3)
        return pictures + self.backdrop


class Discriminator(nn.Module):
    """A score for each patch: high if it is real."""

    def __init__(self, channels: tuple[int, ...]) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise((3, *channels)):
            self.layers.extend([nn.Conv2d(inputs, outputs, 3, 2, 1), nn.LeakyReLU(0.2)])
        self.layers.append(nn.Conv2d(channels[-1], 1, 3, padding=1))

    def forward(self, pictures: Tensor) -> Tensor:
        scores: Tensor = self.layers(pictures.permute(0, 3, 1, 2))
        return scores.float()
