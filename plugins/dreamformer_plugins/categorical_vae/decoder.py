"""A latent (frames, width) -> one view (frames, height, width, 3)."""

from math import ceil

from einops import rearrange
from torch import Tensor, nn

from dreamformer_plugins.categorical_vae.config import ViewsConfig
from dreamformer_plugins.categorical_vae.norms import norm
from dreamformer_schemas.data import Size

LARGEST_SEED = 7  # the side of the map that the linear layer makes


class Decoder(nn.Module):
    """Transposed convolutions that double a map's sides, as in 7, 13, 25, 50, 100, 200."""

    def __init__(self, config: ViewsConfig, latent: int, size: Size) -> None:
        super().__init__()
        self.size, self.patch = size, config.patch
        sizes = [(ceil(size[0] / config.patch), ceil(size[1] / config.patch))]
        while max(sizes[0]) > LARGEST_SEED:
            sizes.insert(0, (ceil(sizes[0][0] / 2), ceil(sizes[0][1] / 2)))
        self.seed_size, channels = sizes[0], config.decoder_channels
        self.seed = nn.Linear(latent, channels * sizes[0][0] * sizes[0][1])
        self.maps = nn.Sequential()
        for to_go, (height, width) in zip(reversed(range(len(sizes) - 1)), sizes[1:], strict=True):
            outputs = config.decoder_channels * 2**to_go
            kernel = (4 - height % 2, 4 - width % 2)  # 4 maps n to 2n, and 3 to 2n - 1
            self.maps.append(nn.ConvTranspose2d(channels, outputs, kernel, 2, 1, bias=False))
            self.maps.extend([norm(config.norm, outputs), nn.ReLU(inplace=True)])
            channels = outputs
        # The last layer gives each position a whole patch. That covers what a transposed
        # convolution can do, and is several times faster than one with three output channels.
        self.patches = nn.Conv2d(channels, 3 * config.patch**2, 3, 1, 1)

    def forward(self, z: Tensor) -> Tensor:
        height, width = self.seed_size
        maps = self.maps(rearrange(self.seed(z), "n (h w c) -> n c h w", h=height, w=width))
        patches = self.patches(maps).permute(0, 2, 3, 1)
        image: Tensor = rearrange(patches, "n h w (p q c) -> n (h p) (w q) c", p=self.patch, c=3)
        return image if image.shape[1:3] == self.size else image[:, : self.size[0], : self.size[1]]
