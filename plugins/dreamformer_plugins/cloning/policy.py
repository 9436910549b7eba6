"""The baselines at inference: a new plan, and an empty memory, every so many steps."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dreamformer.interfaces.algorithm import ModelFreeSetup
from dreamformer.interfaces.policy import Action, Goal, Observation, Policy
from dreamformer.nn.noise import JoinedNoise, Noise
from dreamformer.serving.observations import as_views
from dreamformer_plugins.cloning.imitator import Imitator
from dreamformer_schemas.base import UserError


@dataclass(frozen=True)
class Carry:
    noise: Noise
    goal: Tensor | None = None  # (1, goal)
    condition: Tensor | None = None
    memory: Tensor | None = None
    steps: int = 0  # under this instruction


class ImitatorPolicy(Policy[Carry]):
    def __init__(self, model: Imitator, setup: ModelFreeSetup) -> None:
        self.model, self.setup, self.device = model, setup, model.head.weight.device
        self.fields = model.config.fields(setup.spec)

    def start(self, seed: int) -> Carry:
        return Carry(Noise(seed))

    @torch.inference_mode()
    def instruct(self, goal: Goal, carry: Carry) -> Carry:
        sentence = self.setup.language.embed([goal.text]).to(self.device)
        return Carry(carry.noise, self.model.language_goal(sentence))

    @torch.inference_mode()
    def act(self, observation: Observation, carry: Carry) -> tuple[Action, Carry]:
        if carry.goal is None:
            raise UserError("The policy has no instruction. Call `instruct` before `act`.")
        model, noise = self.model, JoinedNoise([carry.noise], self.device)
        views = as_views([observation], self.fields, self.setup.spec, self.device)
        codes, condition, memory = model.state_code(views), carry.condition, carry.memory
        if condition is None or carry.steps % model.config.inference.replan_every == 0:
            condition, memory = model.proposed(codes[:, 0], carry.goal, noise), None
        choice, memory = model.choose(codes, condition, memory)
        following = replace(carry, condition=condition, memory=memory, steps=carry.steps + 1)
        return model.act(choice, views, noise)[0, 0].cpu().numpy(), following
