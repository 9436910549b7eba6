"""What evaluation needs to know of a policy's training, whether it is a run's or a server's."""

from dataclasses import dataclass
from pathlib import Path

from dreamformer.evaluation.protocol import training_data
from dreamformer.run import Run
from dreamformer.run.reference import has_states, kept_sentences
from dreamformer_schemas.recipe import EvalSettings
from dreamformer_schemas.results import TrainingData
from dreamformer_schemas.run import DataRecord, StageName
from dreamformer_schemas.serving import Provenance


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
        return Provenance(data=data, labels=self.labels, settings=only_named(settings))


def only_named(settings: EvalSettings) -> EvalSettings:
    """With no more of its simulator than the name. The rest can name paths, and code to import."""
    named = {key: value for key, value in settings.sim.items() if key == "name"}
    return settings.model_copy(update={"sim": named})
