"""Small models and data, for tests that need no simulator and no download."""

import zlib

import numpy as np
import torch

from dreamformer import registry, testing
from dreamformer.data.latents import LatentCache
from dreamformer.interfaces.algorithm import AgentSetup
from dreamformer.interfaces.data_source import DataSource, Field
from dreamformer.interfaces.language_encoder import LanguageEncoder
from dreamformer.loading import build_world_model
from dreamformer.recipes import load_recipe
from dreamformer.runtime.processes import Processes
from dreamformer.training.learner import Learner
from dreamformer_schemas.data import DataIndex, DataSpec, Episode, Origin

SPEC, write_play = testing.SPEC, testing.write_play
CALVIN = DataSpec(
    cameras={"rgb_static": (200, 200), "rgb_gripper": (84, 84)},
    vectors={"robot_obs": 15},
    action_size=7,
    binary_actions=(6,),
)
SENSING = SPEC.model_copy(update={"vectors": {"arm": 3}})
# The quickstart's kinds of part, at the sizes of the tests.
KEYPOINTS = (
    *("tokenizer.points=3", "tokenizer.channels=8", "tokenizer.proprioception={}"),
    *("sequence_model.width=16", "wm.batch_size=4", "wm.tokenizer_batch_size=4"),
    *("agent.batch_size=8", "agent.actor.width=16", "wm.log_every=1", "agent.log_every=1"),
)
CPU = Processes(torch.device("cpu"))
EXACT = ("wm.precision=fp32", "agent.precision=fp32")
NO_DROPOUT = ("sequence_model.dropout=0", "agent.plan.dropout=0")


class RandomWords(LanguageEncoder):
    def embed(self, sentences):
        seeds = [zlib.crc32(sentence.encode()) for sentence in sentences]
        return torch.stack([torch.randn(384, generator=torch.manual_seed(s)) for s in seeds])

    def fingerprint(self):
        return "random words"


class InMemory(DataSource):
    def __init__(self, index, frames):
        self.index, self.frames = index, frames

    def read(self, start, stop, fields):
        return {name: self.frames[name][start:stop].copy() for name in fields}

    def layout(self):
        return {name: Field(values.dtype, values.shape[1:]) for name, values in self.frames.items()}

    def fingerprint(self):
        return "in memory"


def in_memory(spec, lengths, frames, labels=()):
    """Training episodes of these lengths."""
    stops = np.cumsum(lengths).tolist()
    episodes = [Episode(start=stop - n, stop=stop) for n, stop in zip(lengths, stops, strict=True)]
    return InMemory(DataIndex(spec=spec, origin=Origin(), episodes=episodes, labels=labels), frames)


def tiny(*overrides):
    return load_recipe("tiny", [*EXACT, *overrides])


def world_model(recipe, spec=SPEC):
    torch.manual_seed(0)
    return build_world_model(recipe, spec).freeze()


def agent_stage(recipe, spec=SPEC):
    setup = AgentSetup(recipe, spec, world_model(recipe, spec), RandomWords())
    return registry.build(recipe.agent, setup)


def learner_and_sampler(stage, recipe, data, cache, processes=CPU):
    if stage == "wm":
        torch.manual_seed(0)
        algorithm = registry.build(recipe.wm, recipe, data.index.spec)
    else:
        algorithm = agent_stage(recipe, data.index.spec)
        algorithm.setup.world_model.to(processes.device)
        data = LatentCache(data, recipe.tokenizer, "weights", cache)
        data.fill(algorithm.setup.world_model.tokenizer, processes)
    learner = Learner(algorithm, getattr(recipe, stage), processes)
    return learner, algorithm.sampler(data, "training")


def gradients(learner, sampler, number=0):
    learner.accumulate_gradients(learner.draw(sampler, number), number)
    named = learner.algorithm.named_parameters()
    return {name: parameter.grad for name, parameter in named if parameter.grad is not None}
