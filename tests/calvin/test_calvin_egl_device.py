"""`--device cuda:N` puts EGL on that GPU, as far as a machine without one can show."""

import os
from contextlib import closing

import pytest

from dreamformer.evaluation.environment import open_environment
from dreamformer_plugins.calvin.real import egl
from dreamformer_schemas.base import UserError
from support import needs_calvin


@pytest.fixture
def gpus(monkeypatch):
    """EGL lists the GPUs in another order than CUDA, and one that CUDA is not shown."""
    monkeypatch.delenv(egl.CHOICE, raising=False)
    monkeypatch.setattr(egl, "cuda_indices", lambda: ["none", "1", "0", "none"] * 7 + ["3"])


def test_a_gpu_is_found_by_its_cuda_index_unless_the_user_has_chosen(gpus, monkeypatch):
    assert [egl.egl_device(gpu) for gpu in range(4)] == [2, 1, None, 28]
    monkeypatch.setenv(egl.CHOICE, "5")
    assert egl.egl_device(3) is None


@needs_calvin
def test_this_machines_devices_are_listed():
    assert (listed := egl.cuda_indices())
    assert all(index == "none" or index.isdigit() for index in listed)


@needs_calvin
def test_pybullet_is_sent_to_that_device(gpus):
    with pytest.raises(UserError, match="Invalid render_device choice"):  # no machine has 29
        open_environment({"name": "calvin"}, device="cuda:3").benchmark.check_renderer("egl")


@needs_calvin
@pytest.mark.parametrize(("device", "chosen"), [("cuda:3", "28"), ("auto", "2"), ("cpu", None)])
def test_the_simulator_loads_egl_with_that_choice(gpus, monkeypatch, device, chosen):
    seen = []
    monkeypatch.setattr("pybullet.loadPlugin", lambda *_: seen.append(os.getenv(egl.CHOICE)) or 0)
    calvin = open_environment({"name": "calvin"}, device=device).benchmark
    with closing(calvin.simulator("D", "egl")) as simulator:
        simulator.start(calvin.chains()[0])
    assert (seen, os.getenv(egl.CHOICE)) == ([chosen], None)
