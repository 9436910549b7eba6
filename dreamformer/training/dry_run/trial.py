"""A few updates of each phase that is left, and what follows from them."""

import logging
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from dreamformer.data.latents import Latents
from dreamformer.dreaming.latent_table import MOST_BYTES, MOST_FRAMES
from dreamformer.interfaces.algorithm import MAIN, AgentAlgorithm, AgentSetup
from dreamformer.interfaces.data_source import DataSource
from dreamformer.interfaces.tokenizer import Tokenizer
from dreamformer.run import LATENTS, Run, steps_in
from dreamformer.run.layout import FROZEN
from dreamformer.runtime.devices import PRECISIONS, autocast, device_name
from dreamformer.training.checkpoints import Checkpoints
from dreamformer.training.dry_run.forecast import saves, updates_left
from dreamformer.training.dry_run.rehearsal import Sample
from dreamformer.training.dry_run.timing import (
    RepeatedCodes,
    seconds_per_checkpoint,
    seconds_per_update,
)
from dreamformer.training.learner import Learner
from dreamformer.training.memory import peak_memory
from dreamformer.training.phases import calibrate, frozen_part
from dreamformer.training.preview_files import previews_of
from dreamformer.training.previews import Previews, may_replay, preview_bytes
from dreamformer.training.schedule import Schedule
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import TokenizerConfig
from dreamformer_schemas.run import StageManifest, StageName, TrainingState
from dreamformer_schemas.watching import DryRun

ENCODING, CACHE = "encoding frames", "latent cache, twice while it is made"

log = logging.getLogger(__name__)


class Trial:
    def __init__(
        self, run: Run, stage: StageName, learner: Learner, sample: Sample, record: StageManifest
    ) -> None:
        self.run, self.stage, self.learner, self.sample = run, stage, learner, sample
        self.scaling, self.parameters = record.scaling, record.parameters
        self.schedule = Schedule(learner.config, learner.algorithm.phases())
        saved = run.progress(stage) if run.has_work(stage) else TrainingState()
        self.state = self.schedule.take_up(saved, (run.opened or run).config(stage))
        self.seconds: dict[str, float] = {}
        self.disk: dict[str, int] = {}
        self.paces: dict[str, float] = {}
        self.codes: DataSource | None = None
        self.held = 0  # bytes of memory that the stage will take, and this trial does not

    def measure(self, data: DataSource, previews: float) -> None:
        schedule, algorithm = self.schedule, self.learner.algorithm
        if not (first := schedule.next_phase(self.state)):
            return
        setup = algorithm.setup if isinstance(algorithm, AgentAlgorithm) else None
        if isinstance(setup, AgentSetup) and isinstance(data, Latents):
            data = self._encoded(data.source, setup.world_model.tokenizer)
            if not self.run.has_work("agent"):
                self.disk["agent's world model"] = size_of([self.run.agent_world_model])
        encoded = isinstance(data, Latents)
        if frozen := frozen_part(self.learner, self.run.recipe):
            data = self._stand_in(data, *frozen, FROZEN)
        for name in schedule.names[schedule.names.index(first) :]:
            phase, source = schedule.phases[name], data
            if phase.tokenizer is not None and not encoded:
                source = self._encoded(data, phase.tokenizer)
            start = schedule.share_done(self.state, name) if name == first else 0
            if self.learner.processes.is_main:
                log.info("Timing a few updates%s.", f" of the {name} phase" * (name != MAIN))
            sampler = phase.sampler(source, "training")
            self.paces[name] = seconds_per_update(self.learner, sampler, name, start)
        phases, _ = updates_left(schedule, self.state, self.paces)
        training = self.seconds["updates"] = sum(p.updates * p.seconds_per_update for p in phases)
        checkpoints, snapshots = saves(self.learner.config, self.state.step, phases)
        self._save(checkpoints, snapshots)
        if previews:
            self._preview(previews, training, checkpoints)

    def result(self, path: Path) -> DryRun:
        learner, memory = self.learner, peak_memory(self.learner.processes)
        phases, cut_short = updates_left(self.schedule, self.state, self.paces)
        nearest = next(p for p in (path.absolute(), *path.absolute().parents) if p.exists())
        return DryRun(
            run=str(path),
            stage=self.stage,
            device=f"{learner.device} ({device_name(learner.device)})",
            precision=PRECISIONS[learner.dtype],
            processes=learner.processes.count,
            parameters=self.parameters,
            step=self.state.step,
            phases=tuple(phases),
            cut_short=cut_short,
            seconds=self.seconds,
            total_seconds=sum(self.seconds.values()),
            peak_memory=memory.model_copy(update={"host": memory.host + self.held}),
            disk=self.disk,
            total_disk=sum(self.disk.values()),
            free_disk=shutil.disk_usage(nearest).free,
        )

    def _encoded(self, data: DataSource, tokenizer: Tokenizer) -> DataSource:
        config = self.run.recipe.tokenizer
        if not self.codes:
            if self.stage == "wm":
                calibrate(self.learner, tokenizer, config, data)
            self.codes = self._stand_in(data, tokenizer, config, LATENTS)
        return self.codes

    def _stand_in(
        self, data: DataSource, tokenizer: Tokenizer, config: TokenizerConfig, folder: str
    ) -> Latents:
        """In place of a latent cache, which may take hours to fill."""
        learner = self.learner
        if not config.cache:
            afresh = Latents(data, config)
            with autocast(learner.device, learner.dtype):
                afresh.fill(tokenizer, learner.processes)
            return afresh
        codes = RepeatedCodes(data, config, tokenizer, learner)
        frames, size = self.sample.frames, self.sample.frames * codes.dtype.itemsize
        self.held += size  # it is mapped, and so it counts
        if not any((self.run.path / self.stage / folder).glob("*.npy")):
            seconds = frames / learner.processes.count * codes.seconds_per_frame
            self.seconds[ENCODING] = self.seconds.get(ENCODING, 0) + seconds
            self.disk[CACHE] = self.disk.get(CACHE, 0) + 2 * size
        return codes

    def _save(self, count: int, snapshots: int) -> None:
        learner, elsewhere = self.learner, replace(self.run, path=self.run.path.with_name("saved"))
        checkpoints = Checkpoints(elsewhere, self.stage, learner)
        each = learner.processes.on_main(lambda: seconds_per_checkpoint(checkpoints))
        self.seconds["checkpoints"] = count * each
        weights = _bytes(learner.algorithm.model.state_dict().values())
        # The oldest checkpoint goes only once the next is whole, and so do the weights.
        had = len(steps_in(self.run.checkpoints(self.stage)))
        more = max(1, min(count, learner.config.checkpoints_kept + 1 - had))
        self.disk["checkpoints"] = more * _bytes(checkpoints.tensors().values())
        self.disk["weights and snapshots"] = (2 - bool(had) + snapshots) * weights

    def _preview(self, share: float, training: float, checkpoints: int) -> None:
        recipe, index = self.run.recipe, self.sample.source.index
        total = self.state.seconds + training
        spent = sum(each.dream_seconds + each.replay_seconds for each in previews_of(self.run))
        self.seconds["previews, at most"] = max(0, share * total - spent)
        self.disk["previews"] = preview_bytes(recipe, index.spec, share, total, checkpoints)
        if index.labels and may_replay(recipe, share, total):
            with suppress(UserError):  # without it, the stage would train and not replay
                previews = Previews(self.run, self.sample.source, self.scaling, share)
                previews.rehearse_replay(self.learner.algorithm.model)
            latent = recipe.tokenizer.latent(index.spec)
            table = 2 * latent.tokens * latent.width * min(MOST_FRAMES, self.sample.frames)
            self.held += min(MOST_BYTES, table)


def size_of(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.is_file())


def _bytes(tensors: Iterable[Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors)
