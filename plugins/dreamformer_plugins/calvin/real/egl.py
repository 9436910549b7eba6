"""Whether EGL renders here, and on which GPU. A broken one aborts or hangs, so a child asks."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from dreamformer_schemas.base import UserError

CHOICE = "EGL_VISIBLE_DEVICES"  # read by PyBullet as it loads its plugin
TIMEOUT = 60  # seconds
REMEDY = (
    "Without a GPU, install Mesa's EGL (Debian and Ubuntu: `apt install libegl1 libgl1 "
    "libegl-mesa0 libgl1-mesa-dri`). With an NVIDIA GPU, install the driver's EGL library (in a "
    "container, set NVIDIA_DRIVER_CAPABILITIES=all), and see that /usr/share/glvnd/egl_vendor.d "
    "lists it."
)
PROBE = """
import importlib.util, sys
import numpy, pybullet

pybullet.connect(pybullet.DIRECT, options="--width=64 --height=64")
plugin = importlib.util.find_spec("eglRenderer")
if plugin is None or pybullet.loadPlugin(plugin.origin, "_eglRendererPlugin") < 0:
    sys.exit("PyBullet could not load its EGL plugin")
ball = pybullet.createVisualShape(pybullet.GEOM_SPHERE, radius=1, rgbaColor=(1, 0, 0, 1))
pybullet.createMultiBody(baseVisualShapeIndex=ball)
view = pybullet.computeViewMatrix((3, 0, 3), (0, 0, 0), (0, 0, 1))
lens = pybullet.computeProjectionMatrixFOV(60, 1, 0.1, 10)
pixels = numpy.reshape(pybullet.getCameraImage(64, 64, view, lens)[2], (64, 64, 4))
red, green, *_ = pixels[32, 32]
pybullet.disconnect()
if red <= green:
    sys.exit("it drew an empty picture")
"""
LISTING = """
from ctypes import CDLL, CFUNCTYPE, byref, c_int, c_ssize_t, c_uint, c_void_p

EGL_CUDA_DEVICE_NV = 0x323A
find = CDLL("libEGL.so.1").eglGetProcAddress
find.restype = c_void_p
query = CFUNCTYPE(c_uint, c_int, c_void_p, c_void_p)(find(b"eglQueryDevicesEXT"))
attribute = CFUNCTYPE(c_uint, c_void_p, c_int, c_void_p)(find(b"eglQueryDeviceAttribEXT"))
devices, count, cuda = (c_void_p * 32)(), c_int(), c_ssize_t()
query(len(devices), devices, byref(count))
for device in devices[: count.value]:
    print(cuda.value if attribute(device, EGL_CUDA_DEVICE_NV, byref(cuda)) else "none")
"""


def check_egl(device: int | None = None) -> None:
    with drawing_on(device):
        _run(PROBE)


def load_triton_first() -> None:
    """Language models import it later, and it crashes if Mesa's own LLVM is loaded by then."""
    with suppress(ImportError):  # a CPU build of torch has none
        import_module("triton")


def egl_device(gpu: int) -> int | None:
    """EGL's own number for a CUDA device; none if it has none, or the user has chosen one."""
    listed = [] if CHOICE in os.environ else cuda_indices()
    return listed.index(str(gpu)) if str(gpu) in listed else None


def cuda_indices() -> list[str]:
    """For each of EGL's devices in turn, its CUDA index or "none"."""
    return _run(LISTING).split()


@contextmanager
def drawing_on(device: int | None) -> Iterator[None]:
    """PyBullet's EGL plugin takes this device if it is loaded meanwhile."""
    if device is None:
        yield
        return
    os.environ[CHOICE] = str(device)
    try:
        yield
    finally:
        del os.environ[CHOICE]


def _run(script: str) -> str:
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-c", script],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"EGL drew no picture within {TIMEOUT} seconds. {REMEDY}") from None
    if child.returncode:
        last_words = child.stderr.strip().rpartition("\n")[2].rstrip(".")
        raise UserError(
            f"EGL does not work here (exit code {child.returncode}: {last_words}). {REMEDY}"
        )
    return child.stdout
