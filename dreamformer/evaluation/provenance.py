"""What evaluation needs to know of a policy's training, whether it is a run's or a server's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dreamformer.evaluation.protocol import training_data
from dreamformer.run import Run
from dreamformer.run.exports import may_name_code
from dreamformer.run.reference import has_states, kept_sentences
from dreamformer.runtime.differences import leaves
from dreamformer_schemas.base import UserError
from dreamformer_schemas.recipe import EvalSettings
from dreamformer_schemas.results import TrainingData
from dreamformer_schemas.run import DataRecord, StageName
from dreamformer_schemas.serving import Provenance

SIM = "eval.sim."
WITHHELD = "withheld"


@dataclass(frozen=True)
class Training:
    data: dict[StageName, DataRecord]
    labels: tuple[str, ...]
    references: dict[StageName, Path]
    """The files of kept frames that are worth rendering again."""

    @classmethod
    def of(cls, run: Run) -> "Training":
        data, stages = training_data(run), list[StageName]()
        if has_states((agent := data["agent"]).spec):
            stages.append("agent")
            if (wm := run.stage("wm")) and wm.data == data.get("wm") and wm.data.stated_scenes:
                theirs = (wm.data.fingerprint, wm.data.stated_scenes)
                stages += [] if theirs == (agent.fingerprint, agent.stated_scenes) else ["wm"]
        labels = kept_sentences(run.reference("agent"))
        return cls(data, labels, {stage: run.reference(stage) for stage in stages})

    @property
    def agent(self) -> DataRecord:
        return self.data["agent"]

    def summary(self) -> dict[StageName, TrainingData]:
        return {
            stage: TrainingData(**data.model_dump(include=set(TrainingData.model_fields)))
            for stage, data in self.data.items()
        }

    def provenance(self, settings: EvalSettings) -> Provenance:
        """For another machine, and so with no path."""
        data = {stage: each.model_copy(update={"paths": ()}) for stage, each in self.data.items()}
        sent = settings.model_copy(update={"sim": _without_text(settings.sim, SIM, blank=True)})
        return Provenance(data=data, labels=self.labels, settings=sent)


def only_named(settings: EvalSettings) -> EvalSettings:
    """With its simulator's name, numbers and flags. Other text can name paths, and code to run."""
    return settings.model_copy(update={"sim": _without_text(settings.sim, SIM, blank=False)})


def require_withheld(served: EvalSettings, chosen: EvalSettings) -> None:
    """Refuse until `chosen` has each setting that `only_named` took out of a server's."""
    given = dict(leaves(chosen.sim, SIM))
    withheld = [key for key, value in leaves(served.sim, SIM) if may_name_code(key, value)]
    # Where a checkout lies changes no score.
    if missing := [key for key in withheld if key not in given and key != f"{SIM}root"]:
        names = ", ".join(repr(key.removeprefix("eval.")[:100]) for key in missing[:20])
        raise UserError(
            f"The served run sets {names}. Text can name code to run, so it is never taken from a "
            "server. Give each as --set KEY=VALUE, from [eval.sim] of that run's recipe.toml."
        )


def _without_text(table: dict[str, Any], prefix: str, *, blank: bool) -> dict[str, Any]:
    """With `blank`, a setting that holds text keeps its name."""
    kept: dict[str, Any] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            kept[name] = _without_text(value, f"{prefix}{name}.", blank=blank)
        elif not may_name_code(prefix + name, value):
            kept[name] = value
        elif blank:
            kept[name] = WITHHELD
    return kept
