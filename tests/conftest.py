import os
from importlib.metadata import version

from hypothesis import settings

# The tests run side by side, and threads that wait for a busy core slow torch a hundredfold.
os.environ["OMP_NUM_THREADS"] = "1"
# Beside a GPU that a CPU build of torch cannot use, `--device auto` is refused.
if version("torch").endswith("+cpu"):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")
