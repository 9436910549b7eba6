"""The tokenizer, and its losses."""

from functools import cached_property

import torch
from torch import Tensor, nn
from torch.func import functional_call

from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.tokenizer import Latent, Tokenizer, Views
from dreamformer.nn.noise import Noise
from dreamformer.nn.pixels import rarity_weights, resized, to_signed
from dreamformer_plugins.vqgan.codebook import Codebook
from dreamformer_plugins.vqgan.config import VQGANConfig
from dreamformer_plugins.vqgan.networks import Decoder, Discriminator, Encoder
from dreamformer_plugins.vqgan.teacher import Teacher
from dreamformer_schemas.data import DataSpec


class VQGAN(Tokenizer):
    def __init__(self, config: VQGANConfig, data: DataSpec) -> None:
        super().__init__()
        self.config = config
        ((self.camera, self.size),) = config.views(data).items()
        self.encoder, self.decoder = Encoder(config), Decoder(config)
        self.codebook = Codebook(config.codes, config.code_width)
        self.student = nn.Linear(config.code_width, config.teacher_width)
        self.discriminator = Discriminator(config.discriminator)
        self.to(memory_format=torch.channels_last)

    @cached_property
    def teacher(self) -> Teacher:
        """Loaded only to train."""
        return Teacher(self.config, self.codebook.vectors.device)

    def encode(self, views: Views) -> Tensor:
        ids = self.codebook.nearest(self._features(to_signed(views[self.camera].flatten(0, 1))))
        return ids.view(*views[self.camera].shape[:2], -1, 1)

    def sample(self, code: Tensor, noise: Noise) -> Latent:
        return Latent(code, self.codebook.look_up(code[..., 0].long()))

    def decode(self, z: Tensor) -> Views:
        pictures = resized(self.decoder(z.flatten(0, 1)), self.size)
        return {self.camera: pictures.unflatten(0, z.shape[:2])}

    def losses(self, views: Views, latent: Latent) -> Losses:
        return self.learn(views, Noise(0))  # ids carry no gradient, so it encodes again

    def learn(self, views: Views, noise: Noise) -> Losses:
        """The teacher and the discriminator cost the most, and see only each row's first frame."""
        config, frames = self.config, views[self.camera].flatten(0, 1)
        real = to_signed(frames)
        z, terms = self.codebook.quantise(self._features(real), config.commitment)
        decoded = resized(self.decoder(z), self.size)
        error, worth = decoded - real, rarity_weights(frames, config.rarity)
        terms |= {"l1": (worth * error.abs()).mean(), "l2": (worth * error.square()).mean()}
        firsts = slice(None, None, views[self.camera].shape[1])
        if config.pretrained():
            terms |= self.teacher.losses(real[firsts], decoded[firsts], self.student(z[firsts]))
        if config.adversarial_weight:
            terms |= self._adversarial(real[firsts], decoded[firsts])
        weights = {
            "l1": config.l1_weight,
            "l2": config.l2_weight,
            "codebook": config.codebook_weight,
            "perceptual": config.perceptual_weight,
            "distillation": config.distillation_weight,
            "adversarial": config.adversarial_weight,
        }
        total = torch.stack([weights[name] * terms[name] for name in weights if name in terms])
        hinge = terms.get("discriminator", total.new_zeros(()))
        # Its gradient alone: its value would drown the others in the logged loss.
        return Losses(total.sum() + (hinge - hinge.detach()), terms)

    def adversary(self) -> nn.Module:
        return self.discriminator

    def _adversarial(self, real: Tensor, decoded: Tensor) -> dict[str, Tensor]:
        """Hinge losses. Each reaches only its own side's weights, so one backward pass serves."""
        fixed = {name: weight.detach() for name, weight in self.discriminator.named_parameters()}
        fooled = functional_call(self.discriminator, fixed, decoded)
        of_real, of_fake = self.discriminator(torch.cat([real, decoded.detach()])).chunk(2)
        hinge = (1 - of_real).relu().mean() + (1 + of_fake).relu().mean()
        return {"adversarial": -fooled.mean(), "discriminator": hinge / 2}

    def _features(self, pictures: Tensor) -> Tensor:
        features: Tensor = self.encoder(resized(pictures, self.config.size))
        return features
