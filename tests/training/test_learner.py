"""However a batch is divided, the update is the same."""

import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch.testing import assert_close

import toys
from dreamformer.data.sources import open_data
from dreamformer.runtime.processes import Processes, join_processes
from dreamformer.training.learner import learning_rate_factor
from dreamformer_schemas.run import TrainingState
from support import ROOT, needs_gpu
from trainers import launcher

# Sentences for most windows, so that the contrastive loss has negatives in every shard.
SETTINGS = (*toys.NO_DROPOUT, "agent.language_share=0.75", "agent.cloning_weight=1")


def prepared(stage, play, cache, *changes, processes=toys.CPU):
    recipe = toys.tiny(*SETTINGS, *changes)
    return toys.learner_and_sampler(stage, recipe, open_data([play]), cache, processes)


@pytest.mark.parametrize("stage", ["wm", "agent"])
def test_accumulated_gradients_equal_the_whole_batchs(stage, play, tmp_path):
    whole = toys.gradients(*prepared(stage, play, tmp_path))
    parts = toys.gradients(*prepared(stage, play, tmp_path, f"{stage}.accumulate=4"))
    assert_close(parts, whole, atol=2e-4, rtol=1e-3)


def test_two_processes_have_equal_weights_and_one_processs_gradients(play, tmp_path):
    command = [*launcher(2)[:-3], __file__, play, tmp_path]
    subprocess.run(["env", f"PYTHONPATH={ROOT / 'tests'}", *map(str, command)], check=True)
    for stage in ("wm", "agent"):
        first, second = (safetensors.torch.load_file(tmp_path / f"{stage}-{r}") for r in range(2))
        assert_close(first, second, atol=0, rtol=0)
        alone = toys.gradients(*prepared(stage, play, tmp_path / "alone"))
        assert_close({name: first[f"grad/{name}"] for name in alone}, alone, atol=2e-4, rtol=1e-3)
    assert alone["model.alignment.log_scale"].abs() > 0.1
    (shared,), (own,) = (tmp_path / "shared").iterdir(), (tmp_path / "alone").iterdir()
    assert shared.read_bytes() == own.read_bytes()


def test_fp16_scales_the_loss_and_skips_a_step_that_overflows(play):
    learner, sampler = prepared("wm", play, None, "wm.precision=fp16", "wm.sequence_length=2")
    weight, batch = learner.algorithm.model.dynamics.predictor.weight, learner.draw(sampler, 0)
    before = weight.clone()
    learner.update(batch, 0)
    assert torch.equal(weight, before) and learner.scaler.get_scale() == 2**15
    for number in range(1, 16):
        learner.update(batch, number)
    assert not torch.equal(weight, before) and weight.isfinite().all()


@pytest.mark.parametrize("stage", ["wm", "agent"])
def test_an_update_never_reads_a_value_back_from_the_device(stage, play, tmp_path):
    """Fake tensors have shapes but no values, as a GPU's have for a host that does not wait."""
    learner, sampler = prepared(stage, play, tmp_path)
    batches = learner.draw(sampler, 0)
    with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True) as mode:
        fake = [{name: mode.from_tensor(value) for name, value in b.items()} for b in batches]
        assert learner.update(fake, 0)["loss"].shape == ()


@needs_gpu
@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "fp16"])
@pytest.mark.parametrize("stage", ["wm", "agent"])
def test_a_gpu_update_learns_and_never_waits_for_the_host(stage, precision, play, tmp_path):
    gpu = Processes(torch.device("cuda"))
    learner, sampler = prepared(
        stage, play, tmp_path, f"{stage}.precision={precision}", processes=gpu
    )
    batch = learner.draw(sampler, 0)
    first = learner.update(batch, 0)["loss"]
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [learner.update(batch, 0)["loss"] for _ in range(40)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses[-1] < first


@pytest.mark.parametrize(
    ("step", "seconds", "factor"), [(0, 0, 0.1), (50, 0, 1), (90, 0, 0.5), (50, 57, 0.25)]
)
def test_the_learning_rate_warms_up_then_cools_toward_the_nearer_limit(step, seconds, factor):
    config = toys.tiny("wm.steps=100", "wm.minutes=1", "wm.warmup_steps=10", "wm.cooldown=0.2").wm
    state = TrainingState(step=step, seconds=seconds)
    assert learning_rate_factor(config, step, state.share_done(config)) == pytest.approx(factor)


def test_no_thread_of_the_process_group_outlives_training(play, tmp_path):
    """One that did would now and then abort a process that had finished its work."""
    (tmp_path / "script.py").write_text(
        "import sys; from pathlib import Path\n"
        "from dreamformer.training.stages import DataChoice, RecipeChoice, train\n"
        "data = DataChoice([Path(sys.argv[1])])\n"
        "train('wm', 'run', RecipeChoice('tiny', steps=2), data, device='cpu')\n"
        "sys.exit(any('gloo' in p.read_text() for p in Path('/proc/self/task').glob('*/comm')))"
    )
    subprocess.run([*launcher(2)[:-3], "script.py", play], cwd=tmp_path, check=True)


def train_as_one_of_two(play, folder):
    with join_processes("cpu") as processes:
        for stage in ("wm", "agent"):
            changes = f"{stage}.accumulate=2"
            learner, sampler = prepared(
                stage, play, folder / "shared", changes, processes=processes
            )
            saved = {f"grad/{k}": v.clone() for k, v in toys.gradients(learner, sampler).items()}
            for number in range(4):
                learner.update(learner.draw(sampler, number), number)
            saved |= learner.algorithm.state_dict()
            tensors = {name: tensor.contiguous() for name, tensor in saved.items()}
            safetensors.torch.save_file(tensors, folder / f"{stage}-{processes.rank}")


if __name__ == "__main__":
    train_as_one_of_two(*map(Path, sys.argv[1:]))
