"""Whether EGL renders on this machine. A broken one aborts or hangs, so a child finds out."""

import subprocess
import sys

from dreamformer_schemas.base import UserError

TIMEOUT = 60  # seconds
REMEDY = (
    "Without a GPU, install Mesa's EGL (Debian and Ubuntu: `apt install libegl1 libgl1 "
    "libegl-mesa0 libgl1-mesa-dri`). With an NVIDIA GPU, install the driver's EGL library (in a "
    "container, set NVIDIA_DRIVER_CAPABILITIES=all), see that /usr/share/glvnd/egl_vendor.d lists "
    "it, and choose a device with EGL_VISIBLE_DEVICES."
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


def check_egl() -> None:
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-c", PROBE],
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
