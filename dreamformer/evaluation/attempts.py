"""Recording a trained policy's own attempts, failures included, to train on beside the play."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from dreamformer.data.episode_files import NewEpisode
from dreamformer.data.selection import DataChoice, choose_data
from dreamformer.data.writer import write_store
from dreamformer.evaluation.environment import Environment, as_recipe_overrides, open_environment
from dreamformer.evaluation.policies import MakePolicy, trained
from dreamformer.evaluation.provenance import Training
from dreamformer.evaluation.renderer_check import measure_renderer, renderer_departures
from dreamformer.evaluation.runner import Driver
from dreamformer.interfaces.benchmark import Chain
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.policy import Observation
from dreamformer.recipes import override
from dreamformer.run import Run
from dreamformer.runtime.images import resize
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, DataSpec, Label
from dreamformer_schemas.store import StorePlan

EPISODES, MOST_EPISODES = 200, 100_000
HELD_OUT = 5  # one episode in so many
KEPT_FOR_SCORES = 750  # the first episodes, from which no attempt starts
PATIENCE = 2  # times the longest that nearly all demonstrations take


def collect_attempts(
    run_path: Path | str,
    out: Path,
    *,
    episodes: int | None = None,
    simulator: str | None = None,
    sim_root: Path | None = None,
    renderer: str | None = None,
    overrides: Sequence[str] = (),
    seed: int | None = None,
    workers: int | None = None,
) -> DataSource:
    """A store that can be joined to the run's data. What the policy gets done is labelled."""
    if not 0 < (episodes := EPISODES if episodes is None else episodes) <= MOST_EPISODES:
        raise UserError(f"--episodes {episodes}: give 1 to {MOST_EPISODES:,}.")
    run, overrides = Run.open(run_path), as_recipe_overrides(overrides, simulator)
    data, record = choose_data(run.path, DataChoice(), run.trained("agent").data)
    env = open_environment(override(run.recipe, overrides).eval.sim, sim_root, renderer, run)
    benchmark = env.benchmark
    if record.scenes and benchmark.chain_scene not in record.scenes:
        raise UserError(
            f"Attempts are made in scene {benchmark.chain_scene}, which this run keeps unseen. "
            "Use a run that has trained on that scene."
        )
    if record.origin.actions == "achieved":
        raise UserError(
            "This run's data holds the motions that were achieved, but an attempt holds the "
            "actions that were commanded, and the two cannot be trained on together."
        )
    if lacking := record.spec.vectors.keys() - {*benchmark.spec.vectors, record.spec.reward}:
        raise UserError(f"The {env.name} simulator cannot record {', '.join(sorted(lacking))}.")
    training = Training.of(run)
    renderer_departures(env, training, measure_renderer(env, training), False)
    every = benchmark.chains()
    first = min(KEPT_FOR_SCORES, 3 * len(every) // 4)
    starts = [every[first + n % (len(every) - first)] for n in range(episodes)]
    sentences: dict[str | None, list[str]] = defaultdict(list)
    for label in dict.fromkeys((label.task, label.text) for label in data.index.labels):
        sentences[label[0]].append(label[1])
    usual = np.quantile([label.stop - label.start for label in data.index.labels], 0.9)
    frames = min(
        int(PATIENCE * usual), (benchmark.step_limit or run.recipe.eval.steps) // env.action_repeat
    )
    with trained(run, None, "cpu", overrides) as who, TemporaryDirectory() as scratch:
        settings = {"weights": who.weights, "inference": who.inference, "seed": seed or 0}
        plan = StorePlan(
            spec=record.spec,
            origin=record.origin,
            frame_rate=data.frame_rate,
            settings=settings | {"episodes": episodes, "simulator_version": benchmark.version()},
        )
        make, scened = who.pin(Path(scratch, "weights")), bool(record.scenes)
        recorder = _Recorder(
            env, make, record.spec, starts, sentences, max(2, frames), seed or 0, scened
        )
        lengths = [frames * len(chain.tasks) for chain in starts]
        return write_store(
            out, plan, lengths, lambda: recorder, workers=workers, title="Attempting"
        )


@dataclass
class _Recorder:
    env: Environment
    make_policy: MakePolicy
    spec: DataSpec
    starts: Sequence[Chain]
    sentences: Mapping[str | None, Sequence[str]]  # the training data's, by task
    patience: int  # frames for each instruction
    seed: int
    has_scenes: bool

    @cached_property
    def driver(self) -> Driver:
        return Driver(self.env, self.env.benchmark.chain_scene, self.make_policy())

    def __call__(self, number: int) -> NewEpisode:
        """An episode ends with its first failure, after which the next task may be impossible."""
        chain, rng = self.starts[number], np.random.default_rng([self.seed, number])
        driver, repeat = self.driver, self.env.action_repeat
        driver.start(chain, int(rng.integers(2**31)))
        seen, labels, failures = [self._frame()], list[Label](), list[Label]()
        for task in chain.tasks:
            # Evaluation's own sentences must stay out of the training data.
            text = str(rng.choice(self.sentences.get(task) or self.sentences.get(None) or [task]))
            first, before, done = len(seen) - 1, driver.simulator.snapshot(), False
            for step in driver.follow(text, task, self.patience * repeat):
                now = driver.simulator.snapshot()
                done = done or self.env.benchmark.task_done(task, before, now)
                if step % repeat == 0 or driver.ended:
                    seen.append(self._frame())
                    if done:
                        break
            named = task if task in self.sentences else None
            label = Label(start=first, stop=len(seen), text=text, task=named)
            (labels if done else failures).append(label)
            if driver.ended or not done:
                break
        frames = {name: np.stack([each[name] for each in seen]) for name in seen[0]}
        steps = np.minimum(repeat * np.arange(len(seen)), len(driver.actions) - 1)
        frames[ACTION] = np.stack(driver.actions)[steps]
        if self.spec.reward:
            frames[self.spec.reward] = np.array(driver.rewards)[steps, None]
        return NewEpisode(
            [frames],
            labels,
            "validation" if number % HELD_OUT == HELD_OUT - 1 else "training",
            self.env.benchmark.chain_scene if self.has_scenes else None,
            attempt=True,
            failures=failures,
        )

    def _frame(self) -> Observation:
        cameras = {name: self.env.cameras[name] for name in self.spec.cameras}
        seen = self.driver.simulator.observe(cameras)
        pictures = {name: resize(seen[name], size) for name, size in self.spec.cameras.items()}
        return pictures | {name: seen[name] for name in self.spec.vectors if name in seen}
