"""`--device auto` beside a GPU that torch cannot use. The driver's program is a stand-in."""

import pytest
import torch

from dreamformer.runtime.devices import pick_device
from dreamformer.runtime.processes import join_processes
from dreamformer_schemas.base import UserError

GPU = "GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-5d5ba0d6)", 0
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch", 18
NO_DRIVER = "NVIDIA-SMI has failed because it could not communicate with the NVIDIA driver.", 9
NOT_ALLOTTED = "No devices found.", 6


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def with_(answer, cuda="13.0", visible=None, usable=0):
        if answer:
            (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho '{}'\nexit {}\n".format(*answer))
            (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: usable > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: usable)

    return with_


@pytest.mark.parametrize(
    ("answer", "cuda", "visible", "remedy"),
    [
        (GPU, "13.0", None, r"A100-SXM4-40GB\).*driver for CUDA 13.0.*update the driver"),
        (GPU, None, "0", "is a CPU build: install a CUDA build"),
        (GPU, "13.0", "7", "CUDA_VISIBLE_DEVICES too, which is '7'"),
        (MISMATCH, "13.0", None, "version mismatch.*restart"),
    ],
)
def test_an_unusable_gpu_is_refused_with_the_remedy(machine, answer, cuda, visible, remedy):
    machine(answer, cuda, visible)
    with pytest.raises(UserError, match=f"{remedy}.*--device cpu"):
        pick_device("auto")
    assert pick_device("cpu").type == "cpu"


@pytest.mark.parametrize(
    ("answer", "visible"),
    [(None, None), (NO_DRIVER, None), (NOT_ALLOTTED, None), (GPU, ""), (GPU, "-1")],
)
def test_the_cpu_is_chosen_where_no_gpu_is_meant_to_be_used(machine, answer, visible):
    machine(answer, visible=visible)
    assert pick_device("auto").type == "cpu"


def test_a_usable_gpu_is_chosen(machine):
    machine(GPU, usable=1)
    assert pick_device("auto").type == "cuda"
    with pytest.raises(UserError, match=r"sees 1 GPUs\. They count from cuda:0"):
        pick_device("cuda:1")


def test_a_named_gpu_is_not_swapped_for_another_among_several_processes(machine, monkeypatch):
    machine(GPU, usable=4)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(UserError, match="CUDA_VISIBLE_DEVICES"), join_processes("cuda:3"):
        pass
