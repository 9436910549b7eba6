"""Where to compute, and in what precision."""

import os
import re
import shutil
import subprocess

import torch

from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import Precision

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
PRECISIONS = {dtype: name for name, dtype in DTYPES.items()}
NO_GPUS = ("", "-1", "NoDevFiles")  # in CUDA_VISIBLE_DEVICES; the last is Slurm's


def pick_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if name == "cpu" and (gpu := _present_gpu()):  # or a run would take days in place of hours
            raise UserError(
                f"This machine has a GPU that torch cannot use ({gpu}). {_remedy()} To work on the "
                "CPU, use --device cpu."
            )
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise UserError(f"There is no device {name!r}. Use auto, cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(
            f"--device {name}: torch {torch.__version__} sees {torch.cuda.device_count()} GPUs. "
            f"{_remedy()} To work on the CPU, use --device cpu."
        )
    return device


def _present_gpu() -> str | None:
    """What the driver says of a GPU that this process is meant to have."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in NO_GPUS or not shutil.which("nvidia-smi"):
        return None
    try:
        said = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=60)
    except subprocess.TimeoutExpired:
        return "nvidia-smi does not answer"
    # A cluster's CPU nodes have the program too, and there it finds no driver or no devices.
    found = re.search(r"^GPU \d[^(\n]*|.*version mismatch", said.stdout + said.stderr, re.MULTILINE)
    return found[0].strip() if found else None


def _remedy() -> str:
    if torch.cuda.is_available():
        return "They count from cuda:0, and each process needs one of its own."
    if torch.version.cuda is None:
        return f"torch {torch.__version__} is a CPU build: install a CUDA build of torch."
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (
        f"torch {torch.__version__} needs a driver for CUDA {torch.version.cuda}. If `nvidia-smi` "
        "fails or shows an older CUDA version, update the driver and restart, or install a build "
        "of torch for that version."
    ) + ("" if visible is None else f" Check CUDA_VISIBLE_DEVICES too, which is {visible!r}.")


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return str(torch.cpu.get_capabilities().get("cpu_name", "CPU"))


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bf16. Emulation is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    features = torch.cpu.get_capabilities()
    return any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))


def compute_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    if precision != "auto":
        return DTYPES[precision]
    if has_bf16(device):
        return torch.bfloat16
    return torch.float16 if device.type == "cuda" else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """Matrix products in `dtype`; `autocast(device, torch.float32)` turns that off."""
    if dtype == torch.float32:
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, dtype)


def lower_precision(frozen: torch.nn.Module, dtype: torch.dtype) -> None:
    """Convert its matrices once. Autocast would at every use, and keep each copy for backward."""
    for module in frozen.modules():
        if isinstance(module, torch.nn.Linear):
            module.to(dtype)
