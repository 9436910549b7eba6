"""The run folder: a recipe, two stages, and what was made from them."""

from dataclasses import dataclass
from pathlib import Path

import tomli_w

from dreamformer.recipes import load_recipe
from dreamformer.runtime.files import read_json, replacing, write_json
from dreamformer_schemas.base import UserError
from dreamformer_schemas.recipe import Recipe
from dreamformer_schemas.run import RunManifest, StageManifest, StageName

MANIFEST = "run.json"
RECIPE = "recipe.toml"
STAGE = "stage.json"
WEIGHTS = "model.safetensors"
REPORT = "report.html"
LATENTS = "latents"
COLLECTED = "data"
NOUNS: dict[StageName, str] = {"wm": "world model", "agent": "agent"}


def step_file(folder: Path, step: int) -> Path:
    return folder / f"step-{step:09d}.safetensors"


def steps_in(folder: Path) -> list[int]:
    return sorted(int(path.stem[5:]) for path in folder.glob(f"step-{'[0-9]' * 9}.safetensors"))


@dataclass(frozen=True)
class Run:
    path: Path
    manifest: RunManifest
    recipe: Recipe

    @staticmethod
    def exists(path: Path) -> bool:
        return (path / MANIFEST).is_file() and (path / RECIPE).is_file()

    @classmethod
    def open(cls, path: Path | str) -> "Run":
        path = Path(path)
        if not cls.exists(path):
            raise UserError(
                f"There is no run in {path}. Start one with `dreamformer train wm` or "
                "`dreamformer quickstart`, or name another with --run."
            )
        return cls(path, read_json(path / MANIFEST, RunManifest), load_recipe(path / RECIPE))

    def save(self, stage: StageName, manifest: StageManifest) -> None:
        """The recipe goes last: a run exists only once it says what data it trains on."""
        write_json(self.path / MANIFEST, self.manifest)
        self.save_stage(stage, manifest)
        with replacing(self.path / RECIPE) as scratch:
            table = self.recipe.model_dump(mode="json", exclude_none=True)
            scratch.write_text(tomli_w.dumps(table), encoding="utf-8")

    def save_stage(self, stage: StageName, manifest: StageManifest) -> None:
        (self.path / stage).mkdir(exist_ok=True)
        write_json(self.path / stage / STAGE, manifest)

    def stage(self, stage: StageName) -> StageManifest | None:
        path = self.path / stage / STAGE
        return read_json(path, StageManifest) if path.is_file() else None

    def trained(self, stage: StageName) -> StageManifest:
        """The manifest of a stage that has weights."""
        self.weights(stage)
        return read_json(self.path / stage / STAGE, StageManifest)

    def has_work(self, stage: StageName) -> bool:
        """Whether the stage has saved anything that a change of settings would spoil."""
        return (self.path / stage / WEIGHTS).exists() or bool(steps_in(self.checkpoints(stage)))

    def checkpoints(self, stage: StageName) -> Path:
        return self.path / stage / "checkpoints"

    def snapshots(self, stage: StageName) -> Path:
        return self.path / stage / "snapshots"

    def metrics(self, stage: StageName) -> Path:
        return self.path / stage / "metrics.jsonl"

    def logs(self, stage: StageName) -> Path:
        return self.path / stage / "logs"

    def reference(self, stage: StageName) -> Path:
        """A few training frames with their states, against which the renderer is checked."""
        return self.path / stage / "reference.safetensors"

    @property
    def dreams(self) -> Path:
        return self.path / "dreams"

    @property
    def agent_world_model(self) -> Path:
        """The agent's own copy of the weights that it trains in."""
        return self.path / "agent" / "world_model.safetensors"

    def refuse_model_free(self) -> None:
        if self.recipe.agent.model_free:
            raise UserError(
                f"The {self.recipe.agent.name} agent of this recipe learns from the frames "
                "themselves, and has no world model. `dreamformer train agent` is all it needs."
            )

    def weights(self, stage: StageName, checkpoint: int | None = None) -> Path:
        """The stage's latest weights, or its snapshot at step `checkpoint`."""
        latest = self.path / stage / WEIGHTS
        if not latest.is_file():
            if stage == "wm":
                self.refuse_model_free()
            raise UserError(
                f"{self.path} has no trained {NOUNS[stage]}. Run `dreamformer train {stage} "
                f"--run {self.path}` first."
            )
        if checkpoint is None:
            return latest
        if checkpoint not in (kept := steps_in(self.snapshots(stage))):
            raise UserError(
                f"The {NOUNS[stage]} of {self.path} has no snapshot at step {checkpoint}. It has: "
                f"{', '.join(map(str, kept)) or 'none'} (see {stage}.snapshot_every). Leave out "
                "--checkpoint for the latest weights."
            )
        return step_file(self.snapshots(stage), checkpoint)
