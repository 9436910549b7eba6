import pytest
import torch
from torch.testing import assert_close

import toys
from dreamformer import registry
from dreamformer.nn.noise import Noise
from dreamformer.testing.stand_ins import noise_views
from dreamformer_schemas.data import DataSpec


@pytest.mark.parametrize("size", [(200, 200), (84, 84), (150, 33), (9, 10)], ids=str)
@pytest.mark.parametrize("patch", [2, 4])
@pytest.mark.parametrize("encoder", ["resnet", "cnn"])
def test_a_view_of_any_size_is_decoded_at_that_size(encoder, patch, size):
    recipe = toys.tiny(f"tokenizer.encoder={encoder}", f"tokenizer.patch={patch}")
    tokenizer = toys.world_model(recipe, DataSpec(cameras={"a.b": size}, action_size=1)).tokenizer
    views = {"a.b": torch.randint(256, (1, 2, *size, 3), dtype=torch.uint8)}
    latent = tokenizer.sample(tokenizer.encode(views), Noise(0))
    assert latent.z.shape == (1, 2, 1, 64) and latent.z.sum(-1).eq(8).all()
    assert tokenizer.decode(latent.z)["a.b"].shape == views["a.b"].shape


@pytest.mark.parametrize("norm", ["group", "batch"])
@pytest.mark.parametrize("stage", ["wm", "agent"])
def test_the_fast_paths_give_the_plain_gradients(stage, norm, tmp_path):
    # Untrained states have equal norms, so with z in Eq. 1 rounding would pick a side of its max.
    recipe = toys.tiny(f"tokenizer.norm={norm}", "reward.compares=h")
    data = toys.write_play(tmp_path / "play")
    fast, plain = (
        toys.gradients(*toys.learner_and_sampler(stage, each, data, tmp_path / "cache"))
        for each in (recipe, recipe.plain())
    )
    assert recipe != recipe.plain()
    assert_close(fast, plain, atol=2e-4, rtol=1e-3)


def test_the_world_models_bf16_gradient_points_the_way_of_its_fp32_one(tmp_path):
    data, flat = toys.write_play(tmp_path / "play"), []
    for precision in ("fp32", "bf16"):
        recipe = toys.tiny(f"wm.precision={precision}", *toys.NO_DROPOUT)
        gradients = toys.gradients(*toys.learner_and_sampler("wm", recipe, data, None))
        flat.append(torch.cat([gradient.flatten() for gradient in gradients.values()]))
    assert torch.cosine_similarity(*flat, dim=0) > 0.99 and not torch.equal(*flat)


def test_a_large_camera_has_the_gradients_of_the_plain_layout():
    spec, config = toys.SPEC.changed(cameras={"eye": (480, 640)}), toys.tiny().tokenizer
    views, gradients = noise_views(spec, 4), []
    for each in (config, config.plain()):
        torch.manual_seed(0)
        tokenizer = registry.build(each, spec)
        tokenizer.encode(views)[..., 0].sum().backward()
        gradients.append(tokenizer.encoders[0][0].weight.grad)
    torch.testing.assert_close(*gradients, rtol=0.02, atol=0.02 * gradients[1].abs().max().item())
