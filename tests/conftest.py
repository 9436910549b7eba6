import os
import sys
from importlib.metadata import version

from hypothesis import settings

from dreamformer.runtime.garbage import collect_less

# The tests run side by side, and threads that wait for a busy core slow torch a hundredfold.
os.environ["OMP_NUM_THREADS"] = "1"
# Beside a GPU that a CPU build of torch cannot use, `--device auto` is refused.
if version("torch").endswith("+cpu"):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
# Or each of some hundreds of subprocesses would compile the project anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
collect_less()

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")
