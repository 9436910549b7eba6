"""Kill a run at random moments; its weights and metrics must end as an unbroken run's do.

python tests/kill_often.py [--kills 50] [--processes 1]
"""

import argparse
import os
import random
import tempfile
import time
from pathlib import Path

import toys
from trainers import finish, logged_steps, outcome, settings, start, train, wait_until

STEPS_PER_KILL = 12


def kill_often(folder, kills, processes, seed):
    rng, steps = random.Random(seed), STEPS_PER_KILL * kills // 2
    toys.write_play(folder / "play")
    new = ["--recipe", "tiny", "--data", folder / "play"]
    for stage, count in (("wm", kills - kills // 2), ("agent", kills // 2)):
        arguments = [*new, "--steps", steps, *settings(f"{stage}.checkpoint_every=2")]
        began = time.monotonic()
        reference = start(stage, folder / "unbroken", *arguments, processes=processes)
        wait_until(lambda: logged_steps(folder / "unbroken", stage), reference)  # noqa: B023
        start_up = time.monotonic() - began
        finish(reference)
        run = folder / "killed"
        for _ in range(count):
            goal = logged_steps(run, stage) + rng.randint(1, STEPS_PER_KILL // 2)
            process = start(stage, run, *arguments, processes=processes)
            if rng.random() < 0.3:
                time.sleep(start_up * rng.uniform(0.5, 1))  # opening, encoding or resuming
            else:
                wait_until(lambda: logged_steps(run, stage) >= goal, process)  # noqa: B023
                time.sleep(rng.uniform(0, 0.03))
            process.kill()
            finish(process, -9)
            saving = " during a write" * any(run.rglob(".*.partial.*"))
            print(f"{stage}: killed{saving} after step {logged_steps(run, stage)} of {steps}")
        train(stage, run, *arguments, processes=processes)
        assert outcome(run, stage) == outcome(folder / "unbroken", stage), f"{stage} differs"
    print(f"After {kills} kills, both stages equal the unbroken run's, bit for bit.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("--kills", 50), ("--processes", 1), ("--seed", 0)):
        parser.add_argument(name, type=int, default=default)
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        kill_often(Path(scratch), **vars(parser.parse_args()))
