"""Scoring a policy without a robot: it acts in its world model, and a learnt judge decides."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np
import torch
from numpy.typing import NDArray

from dreamformer.data.scaling import Normalised
from dreamformer.data.selection import DataChoice
from dreamformer.data.windows import read_windows
from dreamformer.dreaming.latent_table import observed_latents
from dreamformer.dreaming.rollout import rollout
from dreamformer.dreaming.starts import in_batches, spread_labels
from dreamformer.evaluation.held_out import NONE_HELD_OUT, HeldOut, held_out
from dreamformer.evaluation.saved import DREAMS
from dreamformer.evaluation.scores import estimate
from dreamformer.interfaces.algorithm import AgentSetup
from dreamformer.interfaces.data_source import Frames
from dreamformer.interfaces.reward import GoalReward
from dreamformer.nn.noise import Noise
from dreamformer.runtime.files import write_json
from dreamformer.runtime.progress import progress
from dreamformer.training.judging import fitted_judge
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, Label
from dreamformer_schemas.dream_score import DreamScore
from dreamformer_schemas.results import SUCCESS, Metric, TaskCount

EPISODES, MOST_EPISODES = 500, 100_000
CONTEXT, AT_ONCE = 4, 128
SCORE = Metric(name="score", title="Score", limits=(0, 1))
REASON = "the policy acted in its own world model, and a learnt judge decided what it had done"


def evaluate_in_dreams(
    run_path: Path | str,
    data: DataChoice | None = None,
    *,
    episodes: int | None = None,
    checkpoint: int | None = None,
    overrides: Sequence[str] = (),
    seed: int | None = None,
    device: str = "auto",
) -> DreamScore:
    """Episodes begin at held-out labels. With too few, also later in their first halves."""
    if not 0 < (episodes := EPISODES if episodes is None else episodes) <= MOST_EPISODES:
        raise UserError(f"--episodes {episodes}: give 1 to {MOST_EPISODES:,}.")
    test = held_out(
        run_path, data, checkpoint, overrides, seed, device, ("eval.judge", "eval.dream_steps")
    )
    if any(change.lstrip().startswith("agent.inference.planner") for change in overrides):
        raise UserError("In a dream a policy acts without a planner. Leave out that --set.")
    if (inference := test.identity["inference"]).get("planner"):
        test.identity["inference"] = inference | {"planner": None}
    if not isinstance(setup := test.agent.setup, AgentSetup):
        raise UserError(f"The agent of {run_path} has no world model. Use `eval --offline`.")
    if not (labels := spread_labels(test.data.index, "validation", episodes)):
        raise UserError(NONE_HELD_OUT)
    usual = median(label.stop - label.start for label in labels)
    steps = test.run.recipe.eval.dream_steps or round(2 * usual)
    judge = fitted_judge(test.run, setup.world_model, test.data, setup.language)
    each = max(1, min(episodes // len(labels), round(usual / 2)))
    told = [label for label in labels for _ in range(each)]
    firsts = [x.start + n * (x.stop - x.start) // (2 * each) for x in labels for n in range(each)]
    values = _dream(test, setup, judge, told, firsts, steps)
    estimates = {
        metric.name: estimate(metric, column.reshape(-1, each).T)
        for metric, column in zip((SUCCESS, SCORE), values.T, strict=True)
    }
    tasks = [label.task or label.text for label in told]
    tried, done = Counter(tasks), Counter(np.array(tasks)[values[:, 0] > 0].tolist())
    result = DreamScore(
        **test.identity,
        episodes=len(told),
        labels=len(labels),
        step_limit=steps,
        metrics={name: found.value for name, found in estimates.items()},
        metric_intervals={name: found.interval for name, found in estimates.items()},
        task_info={t: TaskCount(success=done[t], total=tried[t]) for t in sorted(tried)},
        reasons=(REASON,),
    )
    write_json(test.folder("dreams", len(told), steps, test.run.recipe.eval.judge) / DREAMS, result)
    return result


@torch.inference_mode()
def _dream(
    test: HeldOut,
    setup: AgentSetup,
    judge: GoalReward,
    labels: Sequence[Label],
    firsts: Sequence[int],
    steps: int,
) -> NDArray[np.float32]:
    """(episodes, 2): whether each was done, and the nearest that it came."""
    model, recipe, device = setup.world_model, setup.recipe, next(judge.parameters()).device
    source, noise = Normalised(test.data, model.scaling), Noise(test.seed, device)
    fields, filtered = (
        [*recipe.tokenizer.fields(setup.spec), ACTION],
        recipe.state(setup.spec).filtered,
    )
    context, values = min(CONTEXT, recipe.wm.sequence_length - 1), np.empty((len(labels), 2), "f4")

    def tensors(frames: Frames) -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(each).to(device) for name, each in frames.items()}

    with progress("Acting in dreams", len(labels)) as report:
        done = 0
        for starts in in_batches(source.index, firsts, context, AT_ONCE):
            past, texts = starts.context - 1, [labels[row].text for row in starts.rows]
            views = tensors(read_windows(source, starts.frames - past, starts.context, fields))
            latent = model.tokenizer.sample(model.tokenizer.encode(views), noise)
            observed = model.dynamics.observe(latent, views[ACTION][:, :-1])
            act = test.agent.actor(texts, noise)
            states = rollout(model.dynamics, observed, past, act, steps, noise).states
            begun = np.array([labels[row].start for row in starts.rows])
            origin = observed_latents(
                model, tensors(read_windows(source, begun, 1, fields)), filtered, noise
            )
            z, sentences = model.dynamics.decodable(states), setup.language.embed(texts).to(device)
            judged = judge.judge(origin.flatten(2), z.flatten(2), sentences)
            best = torch.stack([judged.done > 0.5, judged.nearness], dim=-1).amax(1)
            values[starts.rows] = best.cpu().numpy()
            report(done := done + len(best))
    return values
