"""A trained policy follows typed instructions, on film."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path

from dreamformer.evaluation.arena import open_arena
from dreamformer.evaluation.chain import Arena, Driver, chain_seed
from dreamformer.evaluation.contestant import is_for_agent
from dreamformer.evaluation.protocol import select_chains
from dreamformer.evaluation.videos import FPS, GREEN, PLAIN, STRIDE, picture
from dreamformer.interfaces.policy import Observation
from dreamformer.recipes import override
from dreamformer.run import Run
from dreamformer.runtime.images import Picture, write_video
from dreamformer.runtime.progress import progress
from dreamformer.runtime.spelling import suggest
from dreamformer_schemas.base import UserError
from dreamformer_schemas.results import Attempt, RolloutResult

MOST_STEPS = 100_000


def rollout(
    run_path: Path | str,
    texts: Sequence[str],
    *,
    scene: str | None = None,
    chain: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    out: Path | None = None,
    simulator: str | None = None,
    sim_root: Path | None = None,
    renderer: str | None = None,
    checkpoint: int | None = None,
    overrides: Sequence[str] = (),
    device: str = "auto",
) -> RolloutResult:
    """Give each text in turn for `steps` steps, with no reset in between.

    It begins at a random start in `scene`, or else at the start of `chain`, by default the first.
    `out` is a new .mp4 file, or a folder to add a video to.
    """
    if not texts or not all(text.strip() for text in texts):
        raise UserError('An instruction is blank. Say what to do: --text "open the drawer".')
    if scene is not None and chain is not None:
        raise UserError("A chain has its own scene. Give --scene or --chain, not both.")
    run = Run.open(run_path)
    _check_overrides(run, overrides)
    steps = run.recipe.eval.steps if steps is None else steps
    seed = run.recipe.eval.seed if seed is None else seed
    if not 0 < steps * len(texts) <= MOST_STEPS:
        raise UserError(f"A rollout takes 1 to {MOST_STEPS:,} steps in all. Change --steps.")
    out = out or run.path / "rollouts"
    _free_path(out, texts[0])
    weights = run.weights("agent", checkpoint)
    arena = open_arena(simulator, sim_root, renderer, run.trained("agent").data)
    arena.benchmark.check_renderer(arena.renderer)
    if scene is None:
        scene = arena.benchmark.chain_scene
        start = select_chains(arena.benchmark.chains(), chain or 0, 1)[0].start
    else:
        scene = scene.upper()
        start = _random_start(arena, scene, seed)

    from dreamformer.loading import load_policy  # imports torch, which no refusal should wait for

    policy = load_policy(run, device=device, weights=weights, overrides=overrides)
    driver = Driver(arena, scene, policy)
    seen: list[dict[str, int]] = [{} for _ in texts]
    path = _free_path(out, texts[0])
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(driver.simulator):
        driver.simulator.reset(start)
        pictures = _follow(arena, driver, texts, steps, chain_seed(seed, chain or 0), seen)
        write_video(path, pictures, FPS)
    attempts = [Attempt(text=text, tasks_done=done) for text, done in zip(texts, seen, strict=True)]
    return RolloutResult(
        simulator=arena.name, scene=scene, video=str(path), instructions=tuple(attempts)
    )


def _check_overrides(run: Run, overrides: Sequence[str]) -> None:
    for change in overrides:
        if not is_for_agent(key := change.partition("=")[0].strip(), run.recipe):
            raise UserError(
                f"A rollout cannot change {key}. It takes --set for agent.inference.* and "
                "language.model."
            )
    override(run.recipe, overrides)


def _follow(
    arena: Arena,
    driver: Driver,
    texts: Sequence[str],
    steps: int,
    seed: int,
    seen: list[dict[str, int]],
) -> Iterator[Picture]:
    """Yield the film, and note in `seen` the tasks done under each text."""
    simulator, carry = driver.simulator, driver.policy.start(seed)
    with progress("Following", steps * len(texts)) as report:
        for number, (text, done) in enumerate(zip(texts, seen, strict=True)):
            carry = driver.instruct(text, None, carry)
            start = simulator.snapshot()
            for step in range(1, steps + 1):
                _, carry = driver.step(carry)
                for task in sorted(arena.benchmark.tasks_done(start, simulator.snapshot())):
                    done.setdefault(task, step)
                if (steps - step) % STRIDE == 0:
                    note = f"{arena.name}, done: {', '.join(done) or 'nothing'}"
                    yield picture(arena, simulator, text, note, GREEN if done else PLAIN)
                report(number * steps + step)


def _random_start(arena: Arena, scene: str, seed: int) -> Observation:
    benchmark = arena.benchmark
    if scene not in benchmark.scenes:
        raise UserError(f"There is no scene {scene!r}. {suggest(scene, benchmark.scenes)}")
    with closing(benchmark.simulator(scene, benchmark.renderers[-1])) as simulator:
        frames = benchmark.play(simulator, scene, 1, {}, seed).frames
    return {name: frames[name][0] for name in benchmark.spec.vectors}


def _free_path(out: Path, text: str) -> Path:
    if out.is_dir() or not (out.suffix or out.exists()):
        words = "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:60] or "rollout"
        return next(path for n in count(1) if not (path := out / f"{words}_{n}.mp4").exists())
    if out.exists():
        raise UserError(f"{out} exists, and is left as it is. Give --out a new name, or a folder.")
    if out.suffix.lower() != ".mp4":
        raise UserError(
            f"The video is an MP4 file. Give --out a name that ends in .mp4, not {out}."
        )
    return out
