"""How much of a stage has been done."""

from dreamformer.run import Run
from dreamformer.run.metrics import read_metrics
from dreamformer_schemas.parts import AlgorithmConfig
from dreamformer_schemas.run import StageName, TrainingState


def share_done(config: AlgorithmConfig, state: TrainingState) -> float:
    by_steps = state.step / config.steps if config.steps else 0
    by_time = state.seconds / (60 * config.minutes) if config.minutes else 0
    return max(by_steps, by_time)


def ended_by(run: Run, stage: StageName, step: int) -> bool:
    logged = [line for line in read_metrics(run.metrics(stage)) if line["step"] <= step]
    state = TrainingState(step=step, seconds=logged[-1]["seconds"] if logged else 0)
    return share_done(getattr(run.recipe, stage), state) >= 1
