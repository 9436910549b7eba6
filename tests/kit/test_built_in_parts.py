"""Every built-in part keeps its contract, and each contract catches a part that does not."""

from importlib.metadata import distribution
from pkgutil import resolve_name

import numpy as np
import pytest
import torch

import toys
from dreamformer import registry, testing
from dreamformer.interfaces.losses import Losses
from dreamformer.interfaces.policy import Goal
from dreamformer.interfaces.sequence_model import States
from dreamformer.interfaces.tokenizer import Latent
from dreamformer.recipes import load_recipe
from support import needs_calvin

SMALL = {  # a recipe that has each part
    "tiny": [],
    "tiny+lumos": [],
    "tiny+dino-wm": [],
    "tiny+compact": [],
    "tiny+hulc": ["agent.local_policy=false"],
    "quickstart": toys.KEYPOINTS,
    "pusht": [],
    "gaia-1-tiny": [],
    "iris-tiny": [],
    "worlddreamer-tiny": [],
}
RECIPES = {name: load_recipe(name, changes) for name, changes in SMALL.items()}
BUILT_IN = [part for part, package in registry.installed().parts if package == "dreamformer"]


def home(name):
    """The name of a small recipe with this part."""
    return next(key for key, r in RECIPES.items() if name in [p.name for p in r.parts().values()])


def sequence_model(name):
    recipe = RECIPES[home(name)]
    testing.check_sequence_model(recipe.sequence_model, recipe.tokenizer.latent(testing.SPEC))


def tokenizer(name):
    testing.check_tokenizer(RECIPES[home(name)].tokenizer)


def reward(name):
    testing.check_reward(registry.configure("reward", name))


def head(name):
    for chunk in (1, 3):
        testing.check_head(registry.configure("head", name, chunk=chunk))


def objective(name):
    testing.check_objective(registry.configure("objective", name))


def planner(name):
    testing.check_planner(registry.configure("planner", name))


def decoder(name):
    recipe = RECIPES[home(name)]
    testing.check_decoder(recipe.decoder, recipe.tokenizer.latent(testing.SPEC))


def language(name):
    testing.check_language(RECIPES[home(name)].language)


def logger(name):
    testing.check_logger(registry.configure("logger", name))


def algorithm(name):
    testing.check_training(home(name), SMALL[home(name)])


def benchmark(name):
    testing.check_benchmark(registry.configure("benchmark", name))


def policy(name):
    desk = registry.build(registry.configure("benchmark", "desk"))
    built, chain = registry.build(registry.configure("policy", name), desk.spec), desk.chains()[0]
    testing.check_policy(
        built, desk.spec, [chain.start, desk.chains()[1].start], Goal("go", chain.tasks[0], "D")
    )


CHECKS = {
    check.__name__: check
    for check in (tokenizer, sequence_model, decoder, reward, language, logger, benchmark, policy)
} | {"head": head, "objective": objective, "planner": planner, "wm": algorithm, "agent": algorithm}


@pytest.mark.parametrize(
    "part",
    [
        pytest.param(p, id=f"{p.config.kind}/{p.name}", marks=[needs_calvin] * (p.name == "calvin"))
        for p in BUILT_IN
        if p.config.kind != "data_format"  # tests/data has the files for it
        and p.name != "goal-planner"  # tests/rivals has a run for it
        and p.config.kind != "connector"  # tests/evaluation has the policies for it
    ],
)
def test_a_built_in_part_keeps_its_contract(part):
    CHECKS[part.config.kind](part.name)


@pytest.mark.parametrize(
    "entry",
    distribution("dreamformer").entry_points.select(group="dreamformer"),
    ids=lambda e: e.name,
)
def test_a_built_in_plugin_registers_as_a_strangers_must(entry):
    testing.check_plugin(entry.value)


def after(change):
    """Makes a method whose result has been through `change`."""
    return lambda method: lambda *given: change(method(*given), *given)


def peeks(states, *_):
    return States(states.h + states.h[:, -1:], states.z, states.memory)


def forgets_the_weights(losses, *_):
    return Losses(losses.total.detach(), losses.terms)


def counts_updates(losses, stage, *_):
    stage.seen = getattr(stage, "seen", 0) + 1
    return Losses(losses.total + stage.seen * next(stage.parameters()).sum(), losses.terms)


def remembers(_, simulator, state):
    simulator.resets = getattr(simulator, "resets", 0) + 1
    simulator.step(np.full(7, simulator.resets / 10))


VAE, GPT = "categorical_vae.vae.CategoricalVAE", "gpt.dynamics.GPT"
FAULTS = [
    (
        head,
        "gaussian",
        "actor.heads.GaussianHead.loss",
        lambda loss, _, __, a, *___: loss + a.mean(),
        "masked",
    ),
    (
        head,
        "mixture",
        "actor.heads.MixtureHead.sample",
        lambda a, *_, **__: a + torch.rand(()),
        "noise",
    ),
    (
        objective,
        "cloning",
        "actor.objectives.CloningObjective.__call__",
        lambda losses, _, given: given.rollout and losses,
        "declare",
    ),
    (
        objective,
        "return",
        "dream_imitation.objectives.Return.__call__",
        forgets_the_weights,
        "gradient",
    ),
    (
        planner,
        "best-of-n",
        "planning.best_of_n.BestOfN.plan",
        lambda _, __, f, n, ___: f.of_policy(1, n).actions[0],
        "score above",
    ),
    (benchmark, "desk", "desk.benchmark.Desk.task_done", lambda *_: False, "rules must agree"),
    (
        tokenizer,
        "categorical-vae",
        f"{VAE}.encode",
        lambda c, *_: c - c.mean(1, True),
        "other frames",
    ),
    (
        tokenizer,
        "categorical-vae",
        f"{VAE}.sample",
        lambda s, *_: Latent(s.code, torch.rand_like(s.z)),
        "its noise alone",
    ),
    (tokenizer, "categorical-vae", f"{VAE}.losses", forgets_the_weights, "must have a gradient"),
    (sequence_model, "gpt", f"{GPT}.observe", peeks, "no later frame"),
    (
        sequence_model,
        "gpt",
        f"{GPT}.step",
        lambda out, *_: (States(out[0].h.detach(), out[0].z.detach()), out[1]),
        "reach the actions",
    ),
    (sequence_model, "iris", "gaia.model.GAIA.generate", lambda ids, *_: ids.flip(2), "untouched"),
    (
        decoder,
        "video-diffusion",
        "video_diffusion.decoder.VideoDiffusion.interpolate",
        lambda v, *_: {"eye": -v["eye"]},
        "keep the frames",
    ),
    (reward, "l2", "dream_imitation.reward.L2Reward.__call__", lambda r, *_: -r, "must earn more"),
    (language, "t5", "language.t5.T5Encoder.embed", lambda e, *_: e - e.mean(0), "its batch"),
    (
        algorithm,
        "end-to-end",
        "world_model.learning.WorldModelLearning.forward",
        counts_updates,
        "resumed stage",
    ),
    (
        policy,
        "random",
        "calvin.scripted.random_policy.RandomPolicy.start",
        lambda *_: (np.random.randint(2**31), 0),
        "its seed",
    ),
    (benchmark, "desk", "desk.simulator.DeskSimulator.reset", remembers, "survive a reset"),
    (
        logger,
        "tensorboard",
        "tensorboard.logger.TensorBoard.close",
        lambda _, own: (own.folder.parent / "x").touch(),
        "its folder",
    ),
]


@pytest.mark.parametrize(
    ("check", "name", "method", "change", "promise"), FAULTS, ids=[f[-1] for f in FAULTS]
)
def test_a_fault_is_caught(check, name, method, change, promise, monkeypatch):
    owner, _, attribute = f"dreamformer_plugins.{method}".rpartition(".")
    owner = resolve_name(owner)
    monkeypatch.setattr(owner, attribute, after(change)(getattr(owner, attribute)))
    with pytest.raises(AssertionError, match=promise):
        check(name)


def test_a_plugin_that_imports_torch_to_register_is_caught(tmp_path, monkeypatch):
    (tmp_path / "heavy.py").write_text(
        "import torch\nfrom dreamformer_plugins.keypoints.plugin import dreamformer_parts\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(AssertionError, match="must not import torch"):
        testing.check_plugin("heavy")
