"""An agent on demonstrations that it did not train on, and its snapshots in the simulator."""

import tempfile
from pathlib import Path

import numpy as np
import torch

from dreamformer.data.latents import LatentCache
from dreamformer.data.layout import labels_by_episode
from dreamformer.data.rearranged import Rearranged
from dreamformer.data.scaling import Normalised
from dreamformer.evaluation.evaluate import evaluate
from dreamformer.interfaces.algorithm import AgentSetup, Step
from dreamformer.interfaces.data_source import DataSource
from dreamformer.loading import load_agent
from dreamformer.nn.noise import WHOLE, Noise
from dreamformer.run import Run, steps_in
from dreamformer.runtime.processes import Processes
from dreamformer.runtime.weights import step_of
from dreamformer_schemas.data import Subset
from dreamformer_schemas.diagnosis import SnapshotScore

BATCHES = 8


class _Labelled(Rearranged):
    """A subset's first labelled episodes, until they have `frames` frames."""

    def __init__(self, source: DataSource, subset: Subset, frames: int) -> None:
        kept, labels = [], labels_by_episode(source.index)
        for number, episode in enumerate(source.index.episodes):
            if episode.subset == subset and labels[number] and frames > 0:
                kept.append(number)
                frames -= episode.stop - episode.start
        super().__init__([(source, kept)])

    def fingerprint(self) -> str:
        return "labelled"


@torch.no_grad()
def diagnose_agent(
    run: Run, data: DataSource, subset: Subset, frames: int, device: torch.device
) -> dict[str, float]:
    """The run's own latent cache is left alone, since a trainer may be using it."""
    algorithm, rows = load_agent(run, device=str(device)), []
    with tempfile.TemporaryDirectory() as scratch:
        data = Normalised(_Labelled(data, subset, frames), run.trained("agent").scaling)
        if isinstance(setup := algorithm.setup, AgentSetup):
            data = LatentCache(data, run.recipe.tokenizer, "", Path(scratch))
            data.fill(setup.world_model.tokenizer, Processes(device))
        sampler = algorithm.sampler(data, subset)
        for seed in range(BATCHES):
            batch = {
                k: v.to(device) for k, v in sampler(np.random.default_rng(seed), WHOLE).items()
            }
            rows.append(algorithm.diagnose(batch, Step(0, Noise(seed, device), WHOLE, {}, done=1)))
    return {name: float(np.mean([row[name].item() for row in rows])) for name in rows[0]}


def score_snapshots(
    run: Run, chains: int, first_chain: int, device: str, workers: int | None
) -> tuple[SnapshotScore, ...]:
    """Each is an evaluation like any other, so it is kept in the run and made only once."""
    latest, scores = step_of(run.weights("agent")), []
    for step in sorted({*steps_in(run.snapshots("agent")), latest}):
        result = evaluate(
            run.path,
            chains=chains,
            first_chain=first_chain,
            checkpoint=None if step == latest else step,
            overrides=["eval.videos=0"],
            device=device,
            workers=workers,
        )
        scores.append(
            SnapshotScore(
                step=step,
                avg_seq_len=result.avg_seq_len,
                metrics=result.metrics,
                task_info=result.task_info,
            )
        )
    return tuple(scores)
