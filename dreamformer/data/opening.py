"""Opening a run's data: importing what needs it, checking it, and fitting it to the model."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dreamformer.data.describing import describe, describe_unstated, spelt_out
from dreamformer.data.import_options import ImportOptions
from dreamformer.data.importing import Import
from dreamformer.data.restated import Restated
from dreamformer.data.run_imports import earlier_import, fitted, import_into_run
from dreamformer.data.sources import joined, open_format, refuse_faults
from dreamformer.data.store import MANIFEST, Store
from dreamformer.data.vetting import vet
from dreamformer.interfaces.data_source import DataSource
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import DataSpec
from dreamformer_schemas.run import DataRecord

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Opening:
    """What a stage asks of its data."""

    run: Path
    options: ImportOptions
    model: DataRecord | None
    """What the data has to fit; none if the stage is free to take any."""
    resuming: bool = False
    """Whether it has to be that very data."""
    approve: Callable[[DataSpec], None] = lambda spec: None
    """May refuse an import before it begins."""
    workers: int | None = None

    def open(self, paths: Sequence[Path], infer_episodes: bool) -> tuple[DataSource, list[Path]]:
        """The data as one source, and the paths at which it now lies."""
        sources: list[DataSource] = []
        places = list(paths)
        for place, path in enumerate(paths):
            source = open_format(path, infer_episodes)
            if source.needs_import:
                source = self._imported(source, path, sources[0].index.spec if sources else None)
                places[place] = source.path
            refuse_faults(source.findings)
            sources.append(source)
        data = joined(sources, paths)
        known = self.model is not None and self.model.fingerprint.startswith(data.fingerprint())
        if self.model and (self.model.frame_rate or not known):
            self._refuse_other_rate(data.frame_rate)
        data = self._described(data, known)
        for source in sources:  # actions that a run has trained on were accepted then
            vet(source, data.index.spec, trusted=known or self.options.trust_actions)
        return data, places

    def _imported(self, source: DataSource, path: Path, first: DataSpec | None) -> Store:
        if not self.model:
            job = Import(source, self.options, first)
            self.approve(job.plan.spec)
            return import_into_run(self.run, job, self.workers)
        earlier = earlier_import(source, [self.run / each for each in self.model.paths])
        if earlier and (earlier / MANIFEST).exists():
            return Store(earlier)
        if self.resuming and not earlier:
            raise UserError(
                f"{self.run} was trained on other data than is at {path} now. Leave out --data to "
                "use the run's own copy, or use another --run."
            )
        ours, theirs = self.model.spec, source.index.spec
        if not set(ours.cameras) <= set(theirs.cameras) or ours.action_size != theirs.action_size:
            raise UserError(
                f"{path} has the cameras {', '.join(theirs.cameras)} and {theirs.action_size} "
                f"actions, but the model takes {', '.join(ours.cameras)} and {ours.action_size}. "
                "Name data of the same robot, or use another --run."
            )
        self._refuse_other_rate(source.frame_rate)
        job = Import(source, fitted(self.options, source, ours), ours)
        return import_into_run(self.run, job, self.workers)

    def _refuse_other_rate(self, rate: float) -> None:
        assert self.model
        trained, first = self.model.frame_rate, self.run / self.model.paths[0]
        if trained is None and first.exists():  # format version 1 left the rate to the data
            trained = open_format(first, self.model.infer_episodes).frame_rate
        if trained is None and not self.model.origin.simulator:
            log.warning(
                "%s did not record its frame rate, and its data is no longer at %s. Make sure that "
                "it was %g frames a second, as this data is.",
                *(self.run, first, rate),
            )
        if trained is not None and abs(rate - trained) > 1e-6 * trained:
            raise UserError(
                f"This data has {rate:g} frames a second, but the model of {self.run} learnt at "
                f"{trained:g}, so a step would mean another motion. Use data at that frame rate, "
                "or start a new run. If the data misstates its rate, see `data import "
                "--frame-rate`."
            )

    def _described(self, data: DataSource, known: bool) -> DataSource:
        """Data that the run knows keeps the description under which it was trained on."""
        spec, origin, options = data.index.spec, data.index.origin, self.options
        if known and self.model:
            spec, origin = self.model.spec, self.model.origin
        elif not data.states_kinds:
            like = self.model.spec if self.model else None
            spec = describe(data, spec, options.actions, options.sensors, like).settled()
        elif not (spec.actions or origin.simulator or options.actions):
            spec = self._unstated(data)
        if options.actions or options.sensors:
            stated = Restated(data, spec=spec)
            spec = describe(stated, spec, options.actions, options.sensors).spec
        same = (spec, origin) == (data.index.spec, data.index.origin)
        return data if same else Restated(data, spec=spec, origin=origin)

    def _unstated(self, data: DataSource) -> DataSpec:
        """Format version 1 took whatever lay in [-1, 1] for increments."""
        if self.model and not self.model.spec.actions:
            return data.index.spec
        description = describe_unstated(data)
        if description.unclear:
            question = description.question()
            log.warning("%s Until then they are increments, as the store has them.", question)
        elif description.shows_targets:
            log.info("Actions are taken to be %s.", spelt_out(description.spec))
            return description.spec
        return data.index.spec
