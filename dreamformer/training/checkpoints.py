"""What a stage saves, in an order that leaves it usable wherever the process dies."""

import json
import logging
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from dreamformer.run import PROGRESS, WEIGHTS, Run, step_file, steps_in, version_1
from dreamformer.runtime.files import replacing, write_json
from dreamformer.runtime.weights import holds, read_metadata, serialise, tensor_digest
from dreamformer.training.learner import Learner
from dreamformer_schemas.base import UserError
from dreamformer_schemas.run import StageName, TrainingState

log = logging.getLogger(__name__)


class Checkpoints:
    """A checkpoint is one file: weights, optimiser state, the step, and a hash of them."""

    def __init__(self, run: Run, stage: StageName, learner: Learner) -> None:
        self.run, self.stage, self.learner = run, stage, learner
        self.folder, self.snapshots = run.checkpoints(stage), run.snapshots(stage)
        self.weights = run.path / stage / WEIGHTS

    def fallback(self) -> str:
        """What is left after a failure, for its message."""
        steps = steps_in(self.folder)
        return f"The checkpoint at step {steps[-1]} is intact." if steps else "Nothing was saved."

    def save(self, state: TrainingState) -> None:
        tensors = self.tensors()
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise FloatingPointError
        scaler = json.dumps(self.learner.scaler.state_dict())
        saved = {"state": state.model_dump_json(), "scaler": scaler}
        content = serialise(tensors, digest=tensor_digest(tensors), **saved)
        # The snapshot goes first: a run that resumes from this checkpoint will not come back.
        if state.step % self.learner.config.snapshot_every == 0:
            _write(step_file(self.snapshots, state.step), self._model(state))
        _write(step_file(self.folder, state.step), content)
        self.publish(state)

    def publish(self, state: TrainingState) -> None:
        """Bring the weights and the progress up to the newest checkpoint, and prune old ones."""
        if not holds(self.weights, self.learner.algorithm.model.state_dict(), state.step):
            _write(self.weights, self._model(state))
        # After the weights, so that it never claims an update which they lack.
        write_json(self.weights.with_name(PROGRESS), state)
        for step in steps_in(self.folder)[: -self.learner.config.checkpoints_kept]:
            step_file(self.folder, step).unlink()

    def newest(self) -> int | None:
        """The step of the newest sound checkpoint. Damaged ones after it are set aside."""
        damaged: list[Path] = []
        for step in reversed(steps_in(self.folder)):
            if _is_sound(step_file(self.folder, step)):
                for path in damaged:
                    log.warning("%s is damaged; resuming from step %d instead.", path, step)
                    path.replace(path.with_suffix(".damaged"))
                return step
            damaged.append(step_file(self.folder, step))
        if damaged or self.weights.exists():
            raise UserError(
                f"{self.folder} has no sound checkpoint to resume from, and starting again would "
                "replace trained weights. Restore it from a copy, or use another --run."
            )
        return None

    def load(self, step: int) -> TrainingState:
        path = step_file(self.folder, step)
        tensors, metadata = safetensors.torch.load_file(path), read_metadata(path)
        tensors = version_1.rename_optimizers(tensors, self.learner.optimizers)
        try:
            self.learner.algorithm.load_state_dict(_under("model/", tensors))
        except RuntimeError as error:
            raise UserError(f"{path} does not fit the run's recipe: {error}") from error
        for name, optimizer in self.learner.optimizers.items():
            parameters = [p for group in optimizer.param_groups for p in group["params"]]
            state: dict[int, dict[str, Tensor]] = {}
            for key, value in _under(f"optimizer/{name}/", tensors).items():
                number, field = key.split("/")
                # A fused optimiser reads raw memory, so a moment needs its parameter's layout.
                like = parameters[int(number)]
                moment = torch.empty_like(like).copy_(value) if value.ndim else value.clone()
                state.setdefault(int(number), {})[field] = moment
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        if scaler := json.loads(metadata["scaler"]):
            self.learner.scaler.load_state_dict(scaler)
        return version_1.state_of(path, (self.run.opened or self.run).recipe, self.stage)

    def _model(self, state: TrainingState) -> bytes:
        return serialise(self.learner.algorithm.model.state_dict(), step=str(state.step))

    def tensors(self) -> dict[str, Tensor]:
        tensors = {f"model/{k}": v for k, v in self.learner.algorithm.state_dict().items()}
        for name, optimizer in self.learner.optimizers.items():
            for number, fields in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer/{name}/{number}/{k}": v for k, v in fields.items()}
        return tensors


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def _is_sound(path: Path) -> bool:
    try:
        metadata = read_metadata(path)
        TrainingState.model_validate_json(metadata["state"])
        return tensor_digest(safetensors.torch.load_file(path)) == metadata["digest"]
    except (SafetensorError, KeyError, ValueError):
        return False


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_bytes(content)
