"""Model-predictive control: plan, carry out some of the plan, and plan again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from dreamformer import registry
from dreamformer.data.scaling import normalise, to_robot
from dreamformer.dreaming.latent_table import observed_latents
from dreamformer.interfaces.planner import Planner
from dreamformer.interfaces.policy import Action, Goal, Observation, Policy
from dreamformer.interfaces.tokenizer import Views
from dreamformer.loading import load_world_model
from dreamformer.nn.noise import Noise
from dreamformer.run import Run
from dreamformer.runtime.devices import pick_device
from dreamformer.runtime.files import digest
from dreamformer.serving.observations import as_views
from dreamformer_plugins.goal_reaching.config import GOAL, GoalPlannerConfig
from dreamformer_plugins.goal_reaching.futures import GoalFutures
from dreamformer_schemas.base import UserError
from dreamformer_schemas.data import ACTION, DataSpec


@dataclass(frozen=True)
class Carry:
    noise: Noise
    history: tuple[Observation, ...] = ()  # normalised frames, each with the action after it
    queue: tuple[Action, ...] = ()


class GoalPlanner(Policy[Carry]):
    def __init__(self, config: GoalPlannerConfig, spec: DataSpec) -> None:
        if not config.run:
            raise UserError(f"{config.name} needs a world model. Add --set policy.run=RUN.")
        run = Run.open(config.run)
        data, recipe = run.trained("wm").data, run.recipe
        self.config, self.spec, self.device = config, data.spec, pick_device(config.device)
        self.encoded = recipe.tokenizer.fields(data.spec)
        self.model, self.weights = load_world_model(run, device=config.device), run.weights("wm")
        scaling = self.model.scaling
        followed = [name for name, _ in scaling.follows.values()] if scaling else []
        goals = [GOAL + name for name in self.encoded]
        self.fields = tuple(dict.fromkeys([*self.encoded, *followed, *goals]))
        if lacking := [name for name in self.fields if name not in {*spec.cameras, *spec.vectors}]:
            raise UserError(
                f"{config.name} needs {', '.join(lacking)} from the simulator. Choose one that "
                "shows this run's fields and a goal for each, as --sim pusht-goal does."
            )
        if (data.spec.action_size, data.origin.action_repeat) != (spec.action_size, 1):
            raise UserError(
                f"The actions of {run.path} are not single steps of this simulator. Use a run "
                "that trained on its recordings, with no action repeat."
            )
        self.planner: Planner = registry.build(config.planner)
        self.context = min(config.context, recipe.wm.sequence_length - 1)
        self.filtered = recipe.state(data.spec).filtered
        switches = [each.kind == "switch" for each in data.spec.dimensions]
        self.switches = torch.tensor(switches, device=self.device)

    def fingerprint(self) -> str:
        return f"{digest(self.weights)} {self.config.model_dump_json(exclude={'run'})}"

    def start(self, seed: int) -> Carry:
        return Carry(Noise(seed, self.device))

    def instruct(self, goal: Goal, carry: Carry) -> Carry:
        return Carry(carry.noise)

    def act(self, observation: Observation, carry: Carry) -> tuple[Action, Carry]:
        scaling = self.model.scaling
        now = normalise({name: observation[name].copy() for name in self.encoded}, scaling)
        queue = carry.queue
        if not queue:
            goal = normalise({name: observation[GOAL + name] for name in self.encoded}, scaling)
            queue = self._plan(carry, now, goal)
        history = (*carry.history, now | {ACTION: queue[0]})
        following = Carry(
            carry.noise, history[max(0, len(history) - self.context + 1) :], queue[1:]
        )
        return to_robot(queue[0], observation, scaling), following

    @torch.inference_mode()
    def _plan(self, carry: Carry, now: Observation, goal: Observation) -> tuple[Action, ...]:
        model, noise = self.model, carry.noise
        target = observed_latents(model, self._clip([], goal), self.filtered, noise)
        views = self._clip(carry.history, now)
        latent = model.tokenizer.sample(model.tokenizer.encode(views), noise)
        observed = model.dynamics.observe(latent, views[ACTION][:, :-1])
        futures = GoalFutures(self.config, model, observed, target, self.switches, noise)
        plan = self.planner.plan(futures, self.config.execute, noise)
        return tuple(futures.held(plan).cpu().numpy())

    def _clip(self, history: Sequence[Observation], last: Observation) -> Views:
        """Each field as (1, T, ..)."""
        frames = [*history, last | {ACTION: np.zeros(self.spec.action_size)}]
        views = as_views(frames, [*self.encoded, ACTION], self.spec, self.device)
        return {name: view.transpose(0, 1) for name, view in views.items()}
