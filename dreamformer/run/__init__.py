"""The run folder: a recipe, two stages, and what was made from them."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from dreamformer.recipes import load_recipe
from dreamformer.run import version_1
from dreamformer.run.exports import is_export, read_export
from dreamformer.run.hub import readable, writable
from dreamformer.run.layout import (
    CHECKPOINTS,
    COLLECTED,
    LATENTS,
    MANIFEST,
    METRICS,
    NOUNS,
    PROGRESS,
    RECIPE,
    REFERENCE,
    REPORT,
    STAGE,
    WEIGHTS,
    WORLD_MODEL,
    step_file,
    steps_in,
)
from dreamformer.run.records import SECTIONS, refuse_edits
from dreamformer.runtime.files import read_json
from dreamformer_schemas.base import UserError
from dreamformer_schemas.parts import AlgorithmConfig
from dreamformer_schemas.recipe import Recipe
from dreamformer_schemas.run import RunManifest, StageManifest, StageName, TrainingState

__all__ = ["COLLECTED", "LATENTS", "MANIFEST", "NOUNS", "PROGRESS", "RECIPE", "REPORT", "STAGE"]
__all__ += ["DECODER", "WEIGHTS", "Run", "refuse_nested", "step_file", "steps_in"]

DECODER = "decoder"  # the one phase that a world model can be used without


@dataclass(frozen=True)
class Run:
    path: Path
    manifest: RunManifest
    recipe: Recipe
    opened: "Run | None" = field(default=None, compare=False, repr=False)
    """The run as it was read, by which saving knows what a command has changed."""
    exported: bool = False

    @staticmethod
    def exists(path: Path) -> bool:
        return is_export(path) or ((path / MANIFEST).is_file() and (path / RECIPE).is_file())

    @classmethod
    def open(cls, path: Path | str) -> "Run":
        """A run, an export or hf://OWNER/NAME, in a folder to which results may be added."""
        return cls.read(writable(Path(path)))

    @classmethod
    def read(cls, path: Path | str) -> "Run":
        """As `open`, for a caller that writes nothing, so that a download needs no copy.

        Refuses a run whose recipe file has been edited away from what it was trained with.
        """
        path = readable(Path(path))
        if is_export(path):
            return cls(path, *read_export(path), exported=True)
        if not cls.exists(path):
            refuse_nested(path)
            raise UserError(
                f"There is no run in {path}. Start one with `dreamformer train wm` or "
                "`dreamformer quickstart`, or name another with --run."
            )
        manifest = read_json(path / MANIFEST, RunManifest)
        # Before the recipe is read, since a stage that begins meanwhile may change it.
        stages = {stage: _stage(path, stage) for stage in NOUNS if _has_work(path, stage)}
        run = cls(
            path, manifest, load_recipe(path / RECIPE, keep=SECTIONS["wm"] * ("wm" in stages))
        )
        records = {name: s.settings for name, s in stages.items() if s and s.settings}
        refuse_edits(path / RECIPE, run.recipe, records)
        return replace(run, opened=run)

    def config(self, stage: StageName) -> AlgorithmConfig:
        return self.recipe.wm if stage == "wm" else self.recipe.agent

    def stage(self, stage: StageName) -> StageManifest | None:
        return _stage(self.path, stage)

    def trained(self, stage: StageName) -> StageManifest:
        """The manifest of a stage that has weights that can be used."""
        self.weights(stage)
        return read_json(self.path / stage / STAGE, StageManifest)

    def has_work(self, stage: StageName) -> bool:
        """Whether the stage has saved anything that a change of settings would spoil."""
        return self._latest(stage).exists() or _has_work(self.path, stage)

    def progress(self, stage: StageName) -> TrainingState:
        """How far the stage's latest weights have come."""
        if (path := self.path / stage / PROGRESS).is_file():
            return read_json(path, TrainingState)
        return version_1.progress(self.path, self.recipe, stage)

    def agents_world_model(self, agent: StageManifest) -> TrainingState:
        """How far the weights that the agent trains in had come."""
        if agent.world_model and not agent.world_model_state:
            return version_1.agents_world_model(self.path, self.recipe)
        return agent.world_model_state or TrainingState()

    def checkpoints(self, stage: StageName) -> Path:
        return self.path / stage / CHECKPOINTS

    def snapshots(self, stage: StageName) -> Path:
        return self.path / stage / "snapshots"

    def metrics(self, stage: StageName) -> Path:
        return self.path / stage / METRICS

    def logs(self, stage: StageName) -> Path:
        return self.path / stage / "logs"

    def reference(self, stage: StageName) -> Path:
        """A few training frames with their states, against which the renderer is checked."""
        return self.path / stage / REFERENCE

    @property
    def dreams(self) -> Path:
        return self.path / "dreams"

    @property
    def agent_world_model(self) -> Path:
        """The agent's own copy of the weights that it trains in. An export holds them only once."""
        own = self.path / "agent" / WORLD_MODEL
        return self._latest("wm") if self.exported and not own.exists() else own

    def _latest(self, stage: StageName) -> Path:
        return (self.path if self.exported and stage == "agent" else self.path / stage) / WEIGHTS

    def refuse_agent_in_untrained_model(self, agent: StageManifest) -> None:
        if missing := _needed(self.agents_world_model(agent).untrained()):
            raise UserError(
                f"The agent of {self.path} was trained in a world model whose {missing} phase had "
                f"had no updates. Run `dreamformer train wm --run {self.path}`, move "
                f"{self.path / 'agent'} away, and train the agent again."
            )

    def weights(self, stage: StageName, checkpoint: int | None = None) -> Path:
        """The stage's latest weights, or its snapshot at step `checkpoint`.

        Refuses weights of which some part has had no updates.
        """
        path, noun = self._latest(stage), NOUNS[stage]
        remedy = f"Run `dreamformer train {stage} --run {self.path}` first."
        if self.exported:
            remedy = "It was exported without one."
        if not path.is_file():
            if stage == "wm":
                self.recipe.check_stage(stage)
            raise UserError(f"{self.path} has no trained {noun}. {remedy}")
        if checkpoint is not None:
            if checkpoint not in (kept := steps_in(self.snapshots(stage))):
                raise UserError(
                    f"The {noun} of {self.path} has no snapshot at step {checkpoint}. It has: "
                    f"{', '.join(map(str, kept)) or 'none'} (see {stage}.snapshot_every). Leave "
                    "out --checkpoint for the latest weights."
                )
            path, remedy = step_file(self.snapshots(stage), checkpoint), "Use later weights."
        progress = self.progress(stage)
        if missing := _needed(progress.untrained(checkpoint)):
            raise UserError(
                f"The {noun} of {self.path} cannot be used at step {checkpoint or progress.step}: "
                f"its {missing} phase has had no updates. {remedy}"
            )
        if stage == "agent" and (agent := self.stage(stage)):
            self.refuse_agent_in_untrained_model(agent)
        return path


def refuse_nested(path: Path) -> None:
    """Refuse a folder inside a run, whether a link leads into that run or out of it."""
    for outer in (*Path(os.path.abspath(path)).parents, *path.resolve().parents):  # noqa: PTH100
        if Run.exists(outer):
            raise UserError(
                f"{path} is part of the run {outer}. Name that with --run, or a folder outside it."
            )


def _stage(run: Path, stage: StageName) -> StageManifest | None:
    path = run / stage / STAGE
    return read_json(path, StageManifest) if path.is_file() else None


def _has_work(run: Path, stage: StageName) -> bool:
    return (run / stage / WEIGHTS).exists() or bool(steps_in(run / stage / CHECKPOINTS))


def _needed(phases: list[str]) -> str | None:
    return next((name for name in phases if name != DECODER), None)
